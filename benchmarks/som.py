"""`SelfOrganizingMap`: the batch map against fastersom, and online training against MiniSom."""

import gzip
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict

N_EPOCHS = 10
SCORED_ROWS = 20_000


def errors(X: np.ndarray, codebook: np.ndarray, side: int) -> np.ndarray:
    """The quantisation and topographic errors of a square map, in float64, with NumPy."""
    rows = X[:: len(X) // (SCORED_ROWS + 1) + 1].astype(np.float64)
    units = codebook.reshape(side * side, -1) - rows.mean(axis=0)
    rows -= rows.mean(axis=0)
    scores = np.square(units).sum(axis=1) - 2 * rows @ units.T
    first = scores.argmin(axis=1)
    scores[np.arange(len(rows)), first] = np.inf
    steps = np.subtract(np.divmod(first, side), np.divmod(scores.argmin(axis=1), side))
    return np.array([np.linalg.norm(rows - units[first], axis=1).mean(), (np.abs(steps).max(axis=0) > 1).mean()])


def cases(settings: Settings) -> Iterator[tuple[str, np.ndarray, int]]:
    images = gzip.decompress((settings.data / "highdim" / "fashion-mnist-t10k-images-idx3-ubyte.gz").read_bytes())
    yield "pixels", datasets.pixels()[::140], 10
    yield "letters", datasets.mssc(settings.data, "letters"), 30
    yield "patches", datasets.patches(8, 8, 26), 20
    yield "Fashion-MNIST", np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)[:5000], 30
    if not settings.quick:
        yield "pixels", datasets.pixels(), 30
        yield "normal", datasets.gaussian(100_000, 16), 30


def changes(ours: np.ndarray, theirs: np.ndarray) -> list[str]:
    return [f"{theirs[0]:.4g}, {ours[0]:.4g}", f"{theirs[1]:.3f}, {ours[1]:.3f}"]


def batch(settings: Settings) -> None:
    fastersom, ratios, found = peer("fastersom"), [], []
    peer("torch").set_num_threads(settings.threads)

    def rows() -> Iterator[list[Any]]:
        for name, X, side in cases(settings):
            X, sigma = np.ascontiguousarray(X, np.float32), math.ceil(side / 2) / 2
            last = sigma * 0.1 ** (1 - 1 / N_EPOCHS)  # fastersom's default widths
            start = covey.SelfOrganizingMap((side, side), n_epochs=0).fit(X).codebook_
            ours = partial(covey.SelfOrganizingMap, (side, side), n_epochs=N_EPOCHS, sigma=sigma, sigma_final=last)
            theirs = fastersom.SOM(side, side, N_EPOCHS, init=start, device="cpu")
            models = [theirs, *(ours(init=start, shortcut=on, n_jobs=settings.threads) for on in (False, True))]
            times = [best_time(partial(model.fit, X), 0.3, 1)[0] for model in models]
            found.append([errors(X, models[2].codebook_, side), errors(X, theirs.weights_, side)])
            ratios.append(times[0] / times[2])
            yield [datasets.describe(name, X), side, *map(duration, times), f"{ratios[-1]:.1f}x", *changes(*found[-1])]

    times = ["fastersom", "covey, no shortcut", "covey", "speed-up"]
    columns = ["data", "side", *times, "quantisation error: theirs, ours", "topographic error: theirs, ours"]
    print_table(f"Batch map, {N_EPOCHS} epochs with equal widths from one start", columns, rows())
    print_verdict("Least speed-up", f"{min(ratios):.1f}x", "5x", min(ratios) >= 5)
    for name, worst in zip(("quantisation", "topographic"), np.max([a / b - 1 for a, b in found], axis=0), strict=True):
        print_verdict(f"Worst change in {name} error", f"{worst:+.2%}", "0", worst <= 1e-6)


def online(settings: Settings) -> None:
    minisom, ratios = peer("minisom"), []

    def rows() -> Iterator[list[Any]]:
        for name, X, side in cases(settings):
            X = np.random.default_rng(0).permutation(X)[: min(400_000 // X.shape[1], 20_000)].astype(np.float64)
            start, sigma = covey.SelfOrganizingMap((side, side), n_epochs=0).fit(X).codebook_, side / 4
            theirs = minisom.MiniSom(
                side, side, X.shape[1], sigma, decay_function="linear_decay_to_zero", random_seed=0
            )
            theirs._sigma_decay_function = lambda first, step, n_steps: first ** (1 - step / n_steps)  # as ours falls
            theirs.get_weights()[:] = start.reshape(side, side, -1)
            ours = covey.SelfOrganizingMap((side, side), sigma=sigma, sigma_final=1, init=start, horizon=len(X))
            ours.set_params(beta=lambda done: 0.5 * (1 - done), n_jobs=1)
            seconds, ours = best_time(lambda blank=ours, X=X: clone(blank).partial_fit(X), 0.2)
            times = [best_time(partial(theirs.train, X, len(X)), 0, 1)[0], seconds]
            ratios.append(times[0] / times[1])
            found = errors(X, ours.codebook_, side), errors(X, theirs.get_weights(), side)
            yield [datasets.describe(name, X), side, *map(duration, times), f"{ratios[-1]:.0f}x", *changes(*found)]

    columns = ["data", "side", "MiniSom", "covey", "speed-up", "quantisation error: theirs, ours", "topographic error"]
    print_table(
        "Online training, one epoch in one order, with equal schedules from one start, one thread", columns, rows()
    )
    print_verdict("Least speed-up", f"{min(ratios):.0f}x", "30x", min(ratios) >= 30)


def run(settings: Settings) -> None:
    with threadpool_limits(settings.threads):
        batch(settings)
        online(settings)
