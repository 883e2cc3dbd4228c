"""A pretrained language model, beside llama.cpp and PyTorch."""
