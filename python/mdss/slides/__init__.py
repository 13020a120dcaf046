"""Open any slide, read it by micrometres, and find its tissue and artefacts."""
