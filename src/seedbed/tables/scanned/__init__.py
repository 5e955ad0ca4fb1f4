"""Rows that stay on disk, in one file or many, and are read a run at a time."""
