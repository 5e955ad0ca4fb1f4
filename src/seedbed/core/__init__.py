"""Errors, result records, progress events and random streams."""
