"""The Cells table, its file forms, the cell classifiers and the TIL scores."""
