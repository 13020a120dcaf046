"""Measurements of speed and accuracy. Run them from python/ as `python -m benchmarks.NAME`."""
