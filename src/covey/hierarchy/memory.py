"""The memory check, under the name by which the commands import it."""

from covey.engine.capacity import require_memory

__all__ = ["require_memory"]
