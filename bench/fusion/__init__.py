"""Memory-bound layers."""
