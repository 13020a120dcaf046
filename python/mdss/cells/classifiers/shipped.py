"""The forest that comes with mdss. docs/cells.md has the command that reproduces it."""

from pathlib import Path

SHIPPED_FOREST = Path(__file__).with_name("breast_forest.json")
