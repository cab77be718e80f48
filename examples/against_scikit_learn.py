"""Find 64 colours for a photo that scikit-learn ships, with both libraries' defaults."""

import time

import numpy as np
import sklearn.cluster
from sklearn.datasets import load_sample_image

import covey

pixels = load_sample_image("china.jpg").reshape(-1, 3).astype(np.float32)
print(f"{len(pixels):,} pixels, 64 clusters")

for name, estimator in {"covey": covey.KMeans, "scikit-learn": sklearn.cluster.KMeans}.items():
    estimator(64, random_state=0).fit(pixels)  # the first fit loads or compiles code
    began = time.perf_counter()
    model = estimator(64, random_state=0).fit(pixels)
    seconds = time.perf_counter() - began
    cost = np.square(pixels - model.cluster_centers_[model.labels_], dtype=np.float64).sum()
    print(f"{name:>12}: cost {cost:,.0f} in {seconds:.3f} s")
