"""Cell classifiers: running them, training them, and the one that comes with mdss."""
