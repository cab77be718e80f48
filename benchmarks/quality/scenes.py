"""Scenes of shapes in two or three dimensions. A label of -1 marks clutter, which is not scored."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

Rng = np.random.Generator


def between(rng: Rng, low: float, high: float, size=None):
    """Uniform in its logarithm."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def rotation(rng: Rng, d: int) -> np.ndarray:
    return np.linalg.qr(rng.normal(size=(d, d)))[0]


def sizes_of(rng: Rng, n: int, k: int, least: int = 12) -> np.ndarray:
    shares = rng.choice([1, 1, 2, 4, 12]) ** rng.random(k)
    return np.maximum(n * shares / shares.sum(), least).astype(int)


def ball(rng: Rng, n: int, d: int) -> np.ndarray:
    X = rng.normal(size=(n, d))
    return X / np.linalg.norm(X, axis=1, keepdims=True) * rng.random((n, 1)) ** (1 / d)


def _polar(radii, angles) -> np.ndarray:
    return np.c_[radii * np.cos(angles), radii * np.sin(angles)]


def _along(rng: Rng, n: int, path: np.ndarray, width: float, is_flat: bool) -> np.ndarray:
    """Rows beside a path, spread evenly over a band or with Gaussian noise."""
    lengths = np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]
    is_regular = rng.random() < 0.25
    places = lengths[-1] * (np.linspace(0, 1, n) if is_regular else rng.random(n))
    X = np.column_stack([np.interp(places, lengths, column) for column in path.T])
    return X + width * (1.8 * ball(rng, n, X.shape[1]) if is_flat else rng.normal(size=X.shape))


KINDS = ("blob", "ellipse", "disc", "box", "ring", "arc", "line", "curve", "corner", "coil", "heavy", "walk")


def shape(rng: Rng, kind: str, n: int, d: int) -> np.ndarray:
    """About one unit in radius."""
    t = np.linspace(0, 1, 100)
    stretch = np.r_[1, between(rng, 0.12, 1, d - 1)]
    match kind:
        case "blob":
            return 0.3 * rng.normal(size=(n, d))
        case "ellipse":
            return 0.45 * rng.normal(size=(n, d)) * stretch
        case "heavy":
            return 0.2 * rng.normal(size=(n, d)) / np.sqrt(rng.chisquare(6, (n, 1)) / 6)
        case "disc":
            return 0.7 * ball(rng, n, d) * stretch ** rng.integers(2)
        case "box":
            return rng.uniform(-0.7, 0.7, (n, d)) * stretch ** rng.integers(2)
        case "walk":
            X = rng.normal(size=(n, d)).cumsum(axis=0)
            return (X - X.mean(axis=0)) / (2 * X.std(axis=0).max()) + 0.08 * rng.normal(size=(n, d))
        case "ring":
            path = _polar(1.2, 2 * np.pi * t)
        case "arc":
            path = _polar(1.2, rng.uniform(1.5, 5) * t)
        case "line":
            path = np.c_[2.4 * t - 1.2, 0 * t]
        case "curve":
            path = _polar(0.04, rng.uniform(1, 2) * np.sin(rng.uniform(3, 12) * t + rng.uniform(0, 6))).cumsum(axis=0)
            path -= path.mean(axis=0)
        case "corner":
            path = rng.uniform(-1.2, 1.2, (rng.integers(3, 6), 2))
        case _:
            path = _polar(0.3 + t, rng.uniform(6, 12) * t)
    path = np.c_[path, np.zeros((len(path), d - 2))]
    return _along(rng, n, path, between(rng, 0.01, 0.12), rng.random() < 0.6)


def _spacing(X: np.ndarray) -> float:
    return float(np.median(KDTree(X).query(X[:100], 5)[0][:, -1]))


def _scattered(rng: Rng, n: int, d: int) -> list[np.ndarray]:
    """Shapes that are moved apart until a gap opens between them. Some start inside another."""
    k = int(between(rng, 2, min(13, n / 30)))
    kinds = rng.choice(KINDS, rng.choice([1, 2, 3, 8]))
    is_even = rng.random() < 0.45
    gap = between(rng, 0.55, 5)
    variety = rng.choice([1.2, 2, 4])
    parts: list[np.ndarray] = []
    for size in np.sort(sizes_of(rng, n, k))[::-1]:
        X = shape(rng, rng.choice(kinds), size, d) @ rotation(rng, d) / variety ** rng.random()
        if parts and is_even:
            X *= _spacing(parts[0]) / _spacing(X)
        if parts:
            tree = KDTree(np.concatenate(parts))
            least = gap * max(_spacing(X), min(map(_spacing, parts)))
            start = parts[rng.integers(len(parts))].mean(axis=0)
            step = rotation(rng, d)[0] * (0.07 + least / 3)
            X = X + start
            while np.quantile(tree.query(X[:150])[0], 0.004) < least:
                X += step
        parts.append(X)
    return parts


def _nested(rng: Rng, n: int, d: int) -> list[np.ndarray]:
    """Rings, spirals, crescents or stripes that lie side by side."""
    k = int(between(rng, 2, min(6, n / 60 + 1)))
    t = np.linspace(0, 1, 200)
    match rng.choice(["rings", "spirals", "crescents", "stripes", "arcs"], p=[0.3, 0.17, 0.2, 0.2, 0.13]):
        case "rings":
            first = rng.choice([0.0, 0.5, 1.0, 2.0])
            paths = [_polar(first + each + 1e-3, 2 * np.pi * t) for each in range(k)]
        case "arcs":
            angle = rng.uniform(2.5, 5.5)
            paths = [_polar(each + 1e-3 + 0.2 * t, angle * t) for each in range(k)]
        case "spirals":
            k = min(k, 3)
            turns = rng.uniform(0.7, 2)
            paths = [_polar(0.5 * k + k * turns * t, 2 * np.pi * (turns * t + each / k)) for each in range(k)]
        case "crescents":
            lift = rng.uniform(-0.5, 1.2)
            paths = [_polar(1.1, (-1) ** each * np.pi * t) + np.array([1.1, 0.5 * lift]) * each for each in range(2)]
        case _:
            length = between(rng, 2, 15)
            wave = rng.choice([0, 1]) * rng.random() * np.sin(rng.uniform(2, 10) * t)
            paths = [np.c_[length * t, each + wave] for each in range(k)]
    width = rng.uniform(0.02, 0.25)
    is_flat = rng.random() < 0.5
    turn = rotation(rng, d) if rng.random() < 0.6 else np.eye(d)
    paths = [np.c_[path, np.zeros((len(t), d - 2))] @ turn for path in paths]
    return [
        _along(rng, size, path, width, is_flat)
        for size, path in zip(sizes_of(rng, n, len(paths), 50), paths, strict=True)
    ]


def _blobs(rng: Rng, n: int, d: int) -> list[np.ndarray]:
    """Convex clusters, which may overlap."""
    k = int(between(rng, *((8, n / 50) if n > 800 and rng.random() < 0.45 else (2, min(10, n / 20)))))
    kind = rng.choice(["round", "alike", "ellipses", "flat"], p=[0.4, 0.1, 0.35, 0.15])
    gap = between(rng, 0.95, 1.6) * 1.75 if kind == "flat" else between(rng, 1.25, 3.6)
    variety = rng.choice([1, 1, 1.5, 3, 6])
    slack = rng.choice([0, 0.15, 0.6])
    common = np.r_[1, between(rng, 0.15, 1, d - 1)][:, None] * rotation(rng, d)
    centres = np.zeros((0, d))
    roots = np.zeros((0, d, d))
    parts = []
    for size in sizes_of(rng, n, k):
        own = np.r_[1, between(rng, 0.15, 1, d - 1)][:, None] * rotation(rng, d)
        root = {"alike": common, "ellipses": own}.get(kind, np.eye(d)) * variety ** rng.random()
        centre = centres[rng.integers(len(centres))] + 1e-3 if parts else np.zeros(d)
        step = 0.1 * rotation(rng, d)[0]
        least = gap * (1 + slack * rng.exponential())
        while parts:
            offsets = centres - centre
            spreads = np.linalg.norm(offsets @ root.T, axis=1) + np.linalg.norm(roots @ offsets[..., None], axis=(1, 2))
            if (np.square(offsets).sum(axis=1) / spreads).min() >= least:
                break
            centre = centre + step
        centres = np.r_[centres, [centre]]
        roots = np.r_[roots, [root]]
        parts.append(centre + (1.8 * ball(rng, size, d) if kind == "flat" else rng.normal(size=(size, d))) @ root)
    return parts


def _carved(rng: Rng, n: int, d: int) -> list[np.ndarray]:
    """An even sheet with narrow channels cut through it, in which a few rows may stay."""
    n *= 2
    X = ball(rng, n, d) if rng.random() < 0.5 else rng.uniform(-1, 1, (n, d))
    k = int(between(rng, 2, min(10, n / 120 + 1)))
    seeds = X[: k * rng.integers(1, 5)]
    warped = X + rng.uniform(0, 0.25) * np.sin(X @ rng.normal(0, 3, (d, d)))
    labels = KDTree(seeds).query(warped, p=rng.choice([2, np.inf]))[1] % k
    is_cut = np.zeros(n, bool)
    width = _spacing(X) * between(rng, 0.6, 2.5)
    for label in range(k):
        is_cut[labels == label] = KDTree(X[labels != label]).query(X[labels == label])[0] < width
    # A class may lie in several pieces, each of which is a cluster.
    core = X[~is_cut]
    pairs = KDTree(X).query_pairs(2 * _spacing(X), output_type="ndarray")
    pairs = pairs[labels[pairs[:, 0]] == labels[pairs[:, 1]]]
    pieces = connected_components(coo_array((np.ones(len(pairs)), tuple(pairs.T)), (n, n)), directed=False)[1]
    is_kept = ~is_cut | (rng.random(n) < rng.choice([0, 0.05, 0.15]))
    parts = [X[is_kept & (pieces == piece)] for piece in np.unique(pieces[~is_cut])]
    return [part for part in parts if len(part) >= max(20, len(core) / 50)]


def _on_a_background(rng: Rng, n: int, d: int) -> list[np.ndarray]:
    """Dense clusters beside, or within, a sparse one."""
    k = int(rng.integers(2, 5))
    sizes = sizes_of(rng, n, k, 30)
    dense = [
        between(rng, 0.04, 0.2) * shape(rng, rng.choice(KINDS[:4]), size, d)
        + 0.6 * np.r_[_polar(1, angle)[0], [0] * (d - 2)]
        for size, angle in zip(sizes[1:], 2 * np.pi * np.arange(k - 1) / (k - 1), strict=True)
    ]
    return [1.6 * shape(rng, rng.choice(["blob", "disc", "box"]), sizes[0], d), *dense]


def _evened(rng: Rng, X: np.ndarray) -> np.ndarray:
    """Rows that keep their distance, as points that were placed with a mouse do."""
    step = _spacing(X)
    for _ in range(4):
        distances, indices = KDTree(X).query(X, 3)
        away = (X[:, None] - X[indices[:, 1:]]) / (distances[:, 1:, None] + 1e-12)
        X = X + 0.4 * (away * np.maximum(0.75 * step - distances[:, 1:, None], 0)).sum(axis=1)
    return X


def _clutter(rng: Rng, parts: list[np.ndarray]) -> np.ndarray:
    X = np.concatenate(parts)
    low, high = X.min(axis=0), X.max(axis=0)
    share = rng.choice([0, 0.01, 0.05, 0.12, 0.3], p=[0.66, 0.1, 0.1, 0.1, 0.04])
    margin = (high - low) * between(rng, 0.02, 0.5 if share < 0.1 else 0.15)
    clutter = [rng.uniform(low - margin, high + margin, (int(share * len(X)), X.shape[1]))]
    for _ in range(rng.integers(1, 4) * (rng.random() < 0.12)):
        ends = np.array([parts[each][0] for each in rng.integers(len(parts), size=2)])
        ends[1] += 1e-6
        clutter.append(_along(rng, max(len(X) // 70, 5), ends, _spacing(X) / 3, False))
    return np.concatenate(clutter)


def scene(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    d = rng.choice([2, 3], p=[0.87, 0.13])
    n = int(between(rng, *rng.choice([(100, 1000), (300, 2000), (800, 6000)])))
    layouts = [_scattered, _nested, _blobs, _on_a_background, _carved]
    parts = layouts[rng.choice(5, p=[0.33, 0.19, 0.34, 0.03, 0.11])](rng, n, d)
    if len(parts) < 2:
        return scene(rng)
    if rng.random() < (0.3 if n < 600 else 0.1):
        parts = [_evened(rng, part) for part in parts]
    clutter = _clutter(rng, parts)
    X = np.concatenate([*parts, clutter])
    labels = np.repeat([*range(len(parts)), -1], [*map(len, parts), len(clutter)])
    if rng.random() < 0.12:
        step = _spacing(X) * between(rng, 0.1, 1)
        X = np.round(X / step)
    if rng.random() < 0.1:
        X = X * between(rng, 1, 100, d)
    return X + rng.uniform(0, 3) * X.std(axis=0) * rng.integers(2) - X.min(axis=0) * rng.integers(2), labels


def even_cloud(rng: Rng) -> np.ndarray:
    """Few features and no groups. Chance leaves clumps and holes there, which look much like touching shapes."""
    n = int(between(rng, 60, 4000))
    d = int(rng.choice([1, 2, 2, 2, 3, 3]))
    X = [rng.random((n, d)), rng.random((n, d)), ball(rng, n, d), rng.normal(size=(n, d))][rng.integers(4)]
    return X * between(rng, 1, rng.choice([1, 1, 2, 30]), d)


def cloud(rng: Rng) -> np.ndarray:
    """Rows with no groups."""
    n = int(between(rng, 30, 3000))
    d = int(rng.choice([1, 2, 2, 2, 3, 4, 5, 8, 12, 20, 50, 100]))
    kind = rng.choice(["uniform", "normal", "log-normal", "exponential", "heavy", "ball", "shape", "grid"])
    X = rng.normal(size=(n, d))
    if rng.random() < 0.4:
        X = X * between(rng, 0.15, 1, d) @ rotation(rng, d)
    match kind:
        case "uniform":
            X = rng.random((n, d))
        case "log-normal":
            X = np.exp(rng.uniform(0.4, 1.5) * X)
        case "exponential":
            X = rng.exponential(size=(n, d))
        case "heavy":
            X /= np.sqrt(rng.chisquare(4, (n, 1)))
        case "ball":
            X = ball(rng, n, d)
        case "shape" if d in (2, 3):
            X = shape(rng, rng.choice(KINDS[:-1]), n, d)
        case "grid":
            X = rng.integers(rng.integers(3, 30), size=(n, d)) if rng.random() < 0.6 else np.round(2 * X)
    return X * between(rng, 1, rng.choice([1, 1, 3, 100]), d)
