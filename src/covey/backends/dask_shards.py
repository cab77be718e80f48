"""Shards on the workers of a Dask cluster."""

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import dask
import distributed
import numpy as np

from covey.backends.shard import Shard
from covey.backends.sharded import Question, ask_all
from covey.core.chunks import Chunk, Origin

_KEPT_SHARE = 0.4  # of the workers' memory: Dask starts to spill at 0.6
_STATE_BYTES = 60  # for each row of a kept run, beside lower bounds of up to a quarter of the row
_WAIT_FOR_WORKERS = 60  # seconds
_ADDED_AT_ONCE = 8


class _HeldShard(Shard):
    def __sizeof__(self) -> int:
        """Dask moves tasks to their largest inputs, and counts these bytes against a worker's memory."""
        return self.chunk.read().nbytes


def _hold(block: np.ndarray, weights: Any, origin: Origin, start: int, spherical: bool, keep: bool) -> Shard:
    return _HeldShard(Chunk(len(block), functools.partial(np.asarray, block), *origin), start, weights, spherical, keep)


def _ask_held(shards: list[Shard], question: Question, *arguments: Any) -> Any:
    return ask_all(shards, distributed.get_worker().state.nthreads, question, *arguments)


def _add(answers: Sequence[Any]) -> Any:
    return functools.reduce(operator.add, answers)


def _on(worker: str | None) -> dict[str, Any]:
    """The options of a task that runs on this worker, unless it has died."""
    return {"workers": worker, "allow_other_workers": worker is not None, "pure": False}


def _owners(holders: list[str | None], sizes: list[int], threads: dict[str, int]) -> list[str]:
    """A worker for each block. It stays with its holder until that has its share of the rows."""
    room = {worker: sum(sizes) * count / sum(threads.values()) for worker, count in threads.items()}
    owners: dict[int, str] = {}
    for at, (holder, size) in enumerate(zip(holders, sizes, strict=True)):
        if holder in room and room[holder] >= size / 2:
            owners[at] = holder
            room[holder] -= size
    for at in sorted(set(range(len(sizes))) - set(owners)):
        owners[at] = max(room, key=room.__getitem__)
        room[owners[at]] -= sizes[at]
    return [owners[at] for at in range(len(sizes))]


def wait_for_workers(client: Any) -> dict[str, Any]:
    """What the scheduler knows of each worker, once there is one."""
    if not (workers := client.scheduler_info(n_workers=-1)["workers"]):
        task = client.submit(int, pure=False)  # an adaptive cluster starts a worker only when a task waits
        while not workers:
            try:
                task.result(_WAIT_FOR_WORKERS)
            except TimeoutError as error:
                if not getattr(client.cluster, "requested", None):  # requested workers may be in a batch queue
                    address = client.scheduler.address
                    raise TimeoutError(
                        f"The scheduler has no workers. Start some with: dask worker {address}"
                    ) from error
            workers = client.scheduler_info(n_workers=-1)["workers"]
    return workers


class ClusterShards:
    """See `Shards`. `X` and `weights` are Dask arrays with the same blocks of rows, which come from `origins`.

    Rows that fit stay on the workers with their bounds, and a pass is one task for each worker. That state is only a
    cache: when a worker dies, Dask builds its shards again elsewhere. More rows than fit are computed for each pass.
    """

    def __init__(self, client: Any, X: Any, weights: Any, origins: Sequence[Origin], spherical: bool) -> None:
        self._client = client
        workers = wait_for_workers(client)
        memory = sum(worker["memory_limit"] or math.inf for worker in workers.values())
        self._keep = (1.25 + spherical) * X.nbytes + _STATE_BYTES * len(X) <= _KEPT_SHARE * memory

        sizes, blocks = list(X.chunks[0]), X.to_delayed().ravel().tolist()
        weights = [None] * len(blocks) if weights is None else weights.to_delayed().tolist()
        starts = np.cumsum([0, *sizes[:-1]]).tolist()
        hold = functools.partial(_hold, spherical=spherical, keep=self._keep)
        if not self._keep:
            self._shards = [dask.delayed(hold)(*parts) for parts in zip(blocks, weights, origins, starts, strict=True)]
            return
        blocks, weights = client.compute(blocks), client.compute(weights)
        distributed.wait(blocks)
        workers = wait_for_workers(client)  # an adaptive cluster may have grown
        owners = _owners(self._holders(blocks), sizes, {name: worker["nthreads"] for name, worker in workers.items()})
        shares = defaultdict(list)
        for owner, *parts in zip(owners, blocks, weights, origins, starts, strict=True):
            shares[owner].append(parts)
        self._shards = [
            shard
            for owner, parts in shares.items()
            for shard in client.map(hold, *zip(*parts, strict=True), **_on(owner))
        ]
        distributed.wait(self._shards)

    def _holders(self, futures: list[Any]) -> list[str | None]:
        holders = self._client.who_has(futures)
        return [min(holders.get(future.key, ()), default=None) for future in futures]

    def ask(self, question: Question, *arguments: Any) -> Any:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4 GB"}):  # the centres must travel
            return self._ask_workers(question, arguments) if self._keep else self._ask_blocks(question, arguments)

    def _ask_workers(self, question: Question, arguments: tuple[Any, ...]) -> Any:
        groups = defaultdict(list)
        for shard, holder in zip(self._shards, self._holders(self._shards), strict=True):
            groups[holder].append(shard)
        submit = functools.partial(self._client.submit, _ask_held)
        tasks = [submit(shards, question, *arguments, **_on(worker)) for worker, shards in groups.items()]
        return _add(self._client.gather(tasks))

    def _ask_blocks(self, question: Question, arguments: tuple[Any, ...]) -> Any:
        shared = [dask.delayed(argument, traverse=False) for argument in arguments]
        answers = [dask.delayed(question)(shard, 1, *shared) for shard in self._shards]
        while len(answers) > 1:
            starts = range(0, len(answers), _ADDED_AT_ONCE)
            answers = [dask.delayed(_add)(answers[at : at + _ADDED_AT_ONCE]) for at in starts]
        return self._client.compute(answers[0]).result()

    def new_labels(self) -> None:
        return None
