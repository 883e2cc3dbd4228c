"""The parts of the GPU bundle's `check`. plan.py says what it runs."""
