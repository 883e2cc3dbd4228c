"""Training steps of other models."""
