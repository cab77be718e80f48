"""What a fit tells its user: warnings, and the progress bar that `verbose` shows."""

import inspect
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_OWN_PACKAGES = ("covey", "sklearn")  # scikit-learn's mixins call `fit` for the user

Progress = Callable[[float, float], None]
"""Called now and then with the share of the budget that is spent and the best cost so far."""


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


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's code that called covey."""
    level = 1
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _OWN_PACKAGES:
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
