"""The built-in detector, which finds the cells that QuPath's Watershed detection finds."""
