"""Synthetic cohorts that exercise the whole study."""
