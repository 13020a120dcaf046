"""Finding and running QuPath, its projects, and the layers that it shows."""
