"""Every parameter once, with its unit, default, bounds and who chose it."""
