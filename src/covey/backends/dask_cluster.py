"""Map-reduce on the workers of a Dask cluster. This module needs the `dask` extra."""

import functools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import dask
import distributed
import numpy as np

from covey.backends.local import Shard, reduce_shards
from covey.core.chunks import Chunk, Origin

_PERSISTED_SHARE = 0.4  # of the workers' memory: Dask starts to spill at 0.6
_WAIT_FOR_WORKERS = 60  # seconds
_ADDED_AT_ONCE = 8


class _HeldShard(Shard):
    def __sizeof__(self) -> int:
        """Dask moves tasks to their largest inputs, and counts these bytes against a worker's memory."""
        return self.chunk.read().nbytes


def _hold(block: np.ndarray, weights: Any, position: tuple[int, Origin], has_cache: bool) -> Shard:
    start, origin = position
    chunk = Chunk.at(origin, len(block), functools.partial(np.asarray, block))
    return _HeldShard(chunk=chunk, start=start, weights=weights, cache={} if has_cache else None)


def _reduce_held(shards: list[Shard], function: Callable[..., Any], *arguments: Any) -> Any:
    return reduce_shards(shards, distributed.get_worker().state.nthreads, function, *arguments)


def _add(results: Sequence[Any]) -> Any:
    return functools.reduce(operator.add, results)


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
    """`X` and `weights` are Dask arrays with the same blocks. `positions` has each block's first row and origin.

    Given `cache_bytes`, rows that fit stay on the workers with their caches, and a pass is one task for each worker.
    When a worker dies, Dask builds its shards again elsewhere. Other rows are computed again for each pass.
    """

    def __init__(
        self, client: Any, X: Any, weights: Any, positions: list[tuple[int, Origin]], cache_bytes: float | None
    ) -> None:
        self._client = client
        memory = sum(worker["memory_limit"] or math.inf for worker in wait_for_workers(client).values())
        self._is_held = cache_bytes is not None and X.nbytes + cache_bytes <= _PERSISTED_SHARE * memory

        filled = np.flatnonzero(X.chunks[0])
        blocks = X.to_delayed().ravel()[filled].tolist()
        weights = [None] * len(blocks) if weights is None else weights.to_delayed()[filled].tolist()
        positions = [positions[at] for at in filled]
        hold = functools.partial(_hold, has_cache=self._is_held)
        if not self._is_held:
            self._shards = [dask.delayed(hold)(*parts) for parts in zip(blocks, weights, positions, strict=True)]
            return
        blocks = client.compute(blocks)
        weights = client.compute(weights)
        distributed.wait(blocks)
        workers = wait_for_workers(client)  # an adaptive cluster may have grown
        threads = {name: worker["nthreads"] for name, worker in workers.items()}
        owners = _owners(self._holders(blocks), [X.chunks[0][at] for at in filled], threads)
        shares = defaultdict(list)
        for owner, *parts in zip(owners, blocks, weights, positions, strict=True):
            shares[owner].append(parts)
        self._shards = []
        for owner, share in shares.items():
            self._shards += client.map(hold, *zip(*share, strict=True), **_on(owner))
        distributed.wait(self._shards)

    def _holders(self, futures: list[Any]) -> list[str | None]:
        holders = self._client.who_has(futures)
        return [min(holders.get(future.key, ()), default=None) for future in futures]

    def map_reduce(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4 GB"}):  # the arguments must travel
            return self._by_workers(function, arguments) if self._is_held else self._by_blocks(function, arguments)

    def _by_workers(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        groups = defaultdict(list)
        for shard, holder in zip(self._shards, self._holders(self._shards), strict=True):
            groups[holder].append(shard)
        submit = functools.partial(self._client.submit, _reduce_held)
        tasks = [submit(shards, function, *arguments, **_on(worker)) for worker, shards in groups.items()]
        return _add(self._client.gather(tasks))

    def _by_blocks(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        shared = [dask.delayed(argument, traverse=False) for argument in arguments]
        results = [dask.delayed(Shard.call)(shard, 1, function, *shared) for shard in self._shards]
        while len(results) > 1:
            starts = range(0, len(results), _ADDED_AT_ONCE)
            results = [dask.delayed(_add)(results[at : at + _ADDED_AT_ONCE]) for at in starts]
        return self._client.compute(results[0]).result()
