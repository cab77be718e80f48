"""Polars in a forked child. Its thread pools do not survive a fork, and it would wait for them for ever."""

from covey.forks.detection import check_frame, is_polars_stuck, require_polars
from covey.forks.forwarding import forwarded_after_fork

__all__ = ["check_frame", "forwarded_after_fork", "is_polars_stuck", "require_polars"]
