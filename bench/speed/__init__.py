"""The headline targets, a row at a time."""
