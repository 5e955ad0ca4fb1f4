"""Each module here has `comparisons()`, and is run under its own name."""
