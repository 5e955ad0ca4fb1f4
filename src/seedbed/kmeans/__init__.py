"""The k-means algorithms, written against the passes of the engine."""
