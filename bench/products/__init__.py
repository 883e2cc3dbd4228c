"""Single matmuls and convolutions."""
