"""K-means on a CUDA GPU, beside flashlib and flash-kmeans. Alone: python -m benchmarks.gpu [--quick]

It needs a GPU, the `gpu` extra, and both peers. On float32 the peers multiply in TF32, which is quicker and less
exact than covey's labels. They take all their steps, while covey stops if the centres stop moving.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import covey
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict, timed
from covey.backends.device import gpu_for

STEPS = 20
SHAPES = [  # millions of rows, d, k
    (4, 16, 16),
    (4, 128, 64),
    (1, 128, 1024),
    (1, 16, 64),
    (10, 16, 256),
    (4, 128, 16),
    (4, 64, 256),
    (10, 128, 256),
    (1, 768, 64),
    (4, 768, 256),
    (1, 128, 4096),
    (10, 32, 1024),
    (1, 768, 4096),
]
PEERS = {
    "flashlib": lambda X, k, **options: peer("flashlib.primitives.kmeans").flash_kmeans(X[None], k, **options)[1],
    "flash-kmeans": lambda X, k, **options: peer("flash_kmeans").batch_kmeans_Euclid(X[None], k, **options)[1],
}


def make_rows(millions: float, d: int, k: int, dtype: str, spacing: float = 1.0) -> Any:
    """Rows round 2k random points. With no spacing they have no structure, and bounds skip little."""
    torch, n = peer("torch"), int(millions * 10**6)
    torch.manual_seed(0)
    means, X = spacing * torch.randn(2 * k, d, device="cuda"), torch.randn(n, d, device="cuda")
    for part in X.split(2**18):
        part += means[torch.randint(2 * k, (len(part),), device="cuda")]
    return X.to(getattr(torch, dtype))


def cost_of(X: Any, centres: Any) -> float:
    torch = peer("torch")
    centres = torch.as_tensor(centres).to(X.device, torch.float64).reshape(-1, X.shape[1])
    parts = X.split(2**27 // max(centres.shape))
    return float(sum(torch.cdist(part.double(), centres).amin(1).square().sum() for part in parts))


def finished(job: Callable[[], Any]) -> Any:
    result = job()
    peer("torch").cuda.synchronize()
    return result


def warm_time(job: Callable[[], Any]) -> tuple[float, Any]:
    finished(job)
    return best_time(partial(finished, job), seconds=0.2, least_runs=3)


def lloyd_jobs(X: Any, start: Any) -> dict[str, Callable[[], Any]]:
    """Each takes `X` from wherever it is, and gives its centres and steps."""
    k, on_host = len(start), start.float().cpu().numpy()

    def ours() -> tuple[Any, int]:
        model = covey.KMeans(k, init=on_host, max_iter=STEPS, tol=0, device="cuda").fit(X)
        return model.cluster_centers_, model.n_iter_

    def theirs(fit: Callable[..., Any]) -> tuple[Any, int]:
        rows = peer("torch").as_tensor(X).to(start.device)
        return fit(rows, k, init_centroids=start[None].clone(), max_iters=STEPS, tol=0.0), STEPS

    return {"covey": ours} | {name: partial(theirs, fit) for name, fit in PEERS.items()}


def compare_lloyd(title: str, cases: list[tuple], from_host: bool = False) -> list[tuple[int, str, float]]:
    """Return each case's k, type and speed-up."""
    results = []

    def row(millions: float, d: int, k: int, dtype: str, spacing: float) -> list[Any]:
        X = make_rows(millions, d, k, dtype, spacing)
        runs = {name: warm_time(job) for name, job in lloyd_jobs(X.cpu().numpy() if from_host else X, X[:k]).items()}
        (seconds, (centres, n_steps)), fastest = runs["covey"], min((runs[name] for name in PEERS), key=lambda r: r[0])
        results.append((k, dtype, fastest[0] / seconds))
        excess = cost_of(X, centres) / cost_of(X, fastest[1][0]) - 1
        times = [duration(seconds) for seconds, _ in runs.values()]
        return [f"{millions}M x {d}", k, dtype, *times, f"{results[-1][2]:.2f}x", n_steps, f"{excess:+.4%}"]

    columns = ["rows", "k", "type", "covey", *PEERS, "speed-up", "covey's steps", "cost against the fastest"]
    print_table(title, columns, (row(*case) for case in cases))
    return results


def judge_lloyd(results: list[tuple[int, str, float]]) -> None:
    for dtype in ("float16", "float32"):
        for which, is_small, target in (("k <= 256", True, 2), ("k >= 1024", False, 1)):
            least = min(ratio for k, kind, ratio in results if kind == dtype and (k <= 256) == is_small)
            print_verdict(f"Lloyd, {dtype}, {which}, least speed-up", f"{least:.2f}x", f"{target}x", least >= target)


def compare_defaults(shapes: list[tuple[int, int, int]]) -> None:
    """The clock of `history_seconds_` starts after the rows are checked, so a whole `predict` is added for that."""
    ratios, excesses = [], []

    def row(millions: float, d: int, k: int, dtype: str) -> list[Any]:
        X = make_rows(millions, d, k, dtype)
        their_seconds, theirs = min((warm_time(partial(fit, X, k)) for fit in PEERS.values()), key=lambda r: r[0])
        seconds, model = warm_time(partial(covey.KMeans(k, random_state=0, device="cuda").fit, X))
        their_cost, checking = cost_of(X, theirs), warm_time(partial(model.predict, X))[0]
        reached = checking + model.history_seconds_.min(where=model.history_ <= their_cost, initial=np.inf)
        reached = min(reached, seconds) if np.isfinite(reached) else reached
        ratios.append(their_seconds / reached)
        excesses.append(cost_of(X, model.cluster_centers_) / their_cost - 1)
        times = map(duration, (their_seconds, reached, seconds))
        return [f"{millions}M x {d}", k, dtype, *times, f"{ratios[-1]:.2f}x", f"{excesses[-1]:+.3%}"]

    columns = ["rows", "k", "type", "fastest peer", "covey to its cost", "covey in all", "sooner", "final cost"]
    print_table("Default fits", columns, (row(*shape, dtype) for shape in shapes for dtype in ("float16", "float32")))
    print_verdict("Time to the peer's final cost, least speed-up", f"{min(ratios):.2f}x", "2x", min(ratios) >= 2)
    print_verdict("Final cost against the peer's, at worst", f"{max(excesses):+.3%}", "lower", max(excesses) < 0)


def first_call(name: str) -> float:
    X = make_rows(1, 128, 64, "float16")
    return timed(partial(finished, lloyd_jobs(X, X[:64])[name]))[0]


def compare_first_calls() -> None:
    def row(name: str) -> list[str]:
        command = [sys.executable, "-c", f"from benchmarks.gpu import first_call; print(first_call({name!r}))"]
        with tempfile.TemporaryDirectory() as cache:
            options = {"env": os.environ | {"TRITON_CACHE_DIR": cache}, "cwd": Path(__file__).parents[1], "text": True}
            return [name, *(duration(float(subprocess.check_output(command, **options).split()[-1])) for _ in range(2))]

    title = "First call in a process: 1M x 128 float16, k = 64, with imports"
    print_table(title, ["library", "compiling", "from Triton's cache"], map(row, ["covey", *PEERS]))


def run(settings: Settings) -> None:
    try:
        gpu = gpu_for("cuda", None)
        if gpu.type != "cuda":
            raise RuntimeError("Triton's interpreter gives no timings.")
    except (ImportError, RuntimeError) as error:
        print(f"\n### GPU\n\nNOT MEASURED: this suite needs a CUDA GPU. {error}")
        return
    torch, shapes = peer("torch"), SHAPES[:3] if settings.quick else SHAPES
    print(f"\nGPU: {torch.cuda.get_device_name()}, PyTorch {torch.__version__}, Triton {peer('triton').__version__}.")

    def cases(shapes: list[tuple[int, int, int]], spacing: float = 1.0) -> list[tuple]:
        return [(*shape, dtype, spacing) for dtype in ("float16", "float32") for shape in shapes]

    results = compare_lloyd(f"{STEPS} Lloyd steps from equal starts, rows on the GPU", cases(shapes))
    results += compare_lloyd("The same, on rows with no structure", cases(SHAPES[:3], 0.0))
    judge_lloyd(results)
    compare_lloyd("The same, from NumPy arrays", cases(SHAPES[:3]), from_host=True)
    compare_defaults(shapes)
    compare_first_calls()


if __name__ == "__main__":
    run(Settings(Path(), "--quick" in sys.argv, os.cpu_count() or 1))
