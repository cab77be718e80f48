"""Measure cases, print a row for each, and end with the worst."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from benchmarks.harness import duration, print_table, print_verdict
from benchmarks.sweep.cases import Entry
from benchmarks.sweep.inputs import Input
from benchmarks.sweep.worker import Outcome, Worker

_COLUMNS = ["case", "input", "covey", "fastest peer", "speed-up", "quality, covey / peer", "memory", "notes"]
_LONGEST_RUN = 120  # seconds for covey
_PEER_SECONDS, _PEER_MULTIPLE = 3, 3  # a peer gets the longer of these seconds and this multiple of covey's time
_N_WORST = 10


class Row(NamedTuple):
    title: str
    input: Input
    ours: Outcome
    peers: dict[str, Outcome]

    @property
    def fastest(self) -> str | None:
        working = {name: outcome.seconds for name, outcome in self.peers.items() if not outcome.error}
        return min(working, key=working.__getitem__, default=None)

    @property
    def speed_up(self) -> float:
        return self.peers[self.fastest].seconds / self.ours.seconds

    @property
    def errors(self) -> list[str]:
        failed = {name: each.error for name, each in {"covey": self.ours, **self.peers}.items() if each.error}
        if self.ours.is_cut_off:
            failed["covey"] = "cut off"
        return [f"{name} FAILED: {' '.join(error.replace('|', '/').split())[:200]}" for name, error in failed.items()]

    def cells(self) -> list[object]:
        peer, speed_up, sides = "", "", [self.ours]
        if self.fastest:
            theirs = self.peers[self.fastest]
            sides.append(theirs)
            peer = f"{self.fastest}, {_time_of(theirs)}"
            speed_up = f"{'> ' * theirs.is_cut_off}{self.speed_up:,.{2 if self.speed_up < 10 else 0}f}x"
        quality = " / ".join(f"{side.quality:.5g}" for side in sides if side.quality is not None)
        memory = f"{self.ours.memory / 1e6:,.0f} MB" if self.ours.memory > 1e6 else ""
        return [self.title, self.input, _time_of(self.ours), peer, speed_up, quality, memory, "; ".join(self.errors)]


def _time_of(outcome: Outcome) -> str:
    return "" if outcome.error else "> " * outcome.is_cut_off + duration(outcome.seconds)


def _measure(worker: Worker, entry: Entry, with_peers: bool, times: float) -> Row:
    case = entry.case
    rows = case.input._replace(n_rows=round(case.input.n_rows * times))
    row = Row(f"{case.name} {case.operation}", rows, worker.measure(entry, rows, None, _LONGEST_RUN), {})
    if with_peers and not row.errors:
        limit = max(_PEER_SECONDS, _PEER_MULTIPLE * row.ours.seconds)
        row.peers.update({name: worker.measure(entry, rows, name, limit) for name in case.peers})
    return row


def sweep(entries: Sequence[Entry], by_cpu: bool = False, with_peers: bool = True, times: float = 1) -> list[Row]:
    began, rows = time.perf_counter(), []

    def measured() -> Iterator[list[object]]:
        with tempfile.TemporaryDirectory() as folder, closing(Worker(folder, by_cpu)) as worker:
            for entry in entries:
                rows.append(_measure(worker, entry, with_peers, times))
                yield rows[-1].cells()

    clock = "CPU time on one thread" if by_cpu else "wall time"
    print_table(f"The sweep: least {clock}; lower quality figures are better", _COLUMNS, measured())
    compared = sorted((row for row in rows if row.fastest), key=lambda row: row.speed_up)
    if len(compared) > _N_WORST:
        print_table("The worst ratios", _COLUMNS, (row.cells() for row in compared[:_N_WORST]))
    n_slower, n_failed = sum(row.speed_up < 1 for row in compared), sum(bool(row.errors) for row in rows)
    print_verdict("Rows slower than their peer", f"{n_slower} of {len(compared)}", "0", n_slower == 0)
    print_verdict("Rows with a failure", f"{n_failed} of {len(rows)}", "0", n_failed == 0)
    print(f"\nThe sweep took {time.perf_counter() - began:.0f} s.")
    return rows
