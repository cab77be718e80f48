"""One self-contained page about a fitted model."""

from covey.report.page import write_report

__all__ = ["write_report"]
