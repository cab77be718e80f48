"""What every suite shares: its settings, its peers, timing, and tables of results."""

import importlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

_PEERS_AT_REST = 0.15  # seconds until a peer's idle OpenMP and BLAS threads stop spinning


@dataclass(frozen=True)
class Settings:
    data: Path  # the folder with mssc/, labelled/ and the other public data
    quick: bool
    threads: int


def peer(name: str) -> ModuleType:
    """Import a peer, or stop: a comparison must never vanish because its peer is missing."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise SystemExit(f"The peer {name} is missing ({error}). Run: pip install '.[benchmarks]'") from error


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = job()
    return time.perf_counter() - began, result


def let_peers_rest() -> None:
    time.sleep(_PEERS_AT_REST)


def best_time(job: Callable[[], Any], seconds: float = 1.0, least_runs: int = 2) -> tuple[float, Any]:
    """The least time of repeated runs that last about `seconds` in all, and the last result."""
    let_peers_rest()
    least, total, n_runs = float("inf"), 0.0, 0
    while n_runs < least_runs or total < seconds:
        elapsed, result = timed(job)
        least, total, n_runs = min(least, elapsed), total + elapsed, n_runs + 1
    return least, result


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def print_table(title: str, columns: list[str], rows: Iterable[Iterable[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def print_verdict(what: str, measured: str, target: str, met: bool) -> None:
    print(f"\n{what}: **{measured}** (target: {target}; {'met' if met else 'MISSED'}).", flush=True)
