"""The attention suite."""
