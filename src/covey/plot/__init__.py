"""Pictures of results, drawn with Matplotlib."""

from covey.plot.searches import convergence

__all__ = ["convergence"]
