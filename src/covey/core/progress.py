"""The progress bar that `verbose` shows."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from covey.search.budget import Progress


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Progress | None]:
    """Yield a progress hook that draws on standard error, or None if nothing is to be shown."""
    if not shown:
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        title,
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        "{task.description}",
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=1.0)

        def show(share: float, cost: float) -> None:
            bar.update(task, completed=share, description=f"best cost {cost:.7g}" if math.isfinite(cost) else "")

        yield show
        bar.update(task, completed=1.0)
