"""Find and run QuPath, keep its projects, and draw overlays for it."""
