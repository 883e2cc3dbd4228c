"""The encoder suite."""
