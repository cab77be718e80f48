"""Lloyd's algorithm and k-means++, on the CPU and the GPU."""
