"""Methods or searches side by side, over repeated seeds at an equal budget."""
