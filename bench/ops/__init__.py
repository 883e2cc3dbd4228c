"""Every op of the table of samples, beside PyTorch."""
