"""K-means passes on a CUDA card. Importing anything here but `card` needs the `gpu` extra."""
