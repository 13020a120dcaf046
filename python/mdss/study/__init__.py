"""Projects and studies: where files live, what is stale, and running the work."""
