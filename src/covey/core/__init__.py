"""What every method needs: rows, chunks, coresets, validation, memory limits and the tile kernel."""
