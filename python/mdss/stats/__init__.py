"""Discrimination and survival statistics: arrays in, numbers out."""
