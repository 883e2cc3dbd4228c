"""The cases of worker.cpp, as PyTorch expressions on the names that torch_worker.py defines."""

# Weft's time is compared with PyTorch's.
EAGER = {
    "add": "a + b",
    "add-number": "a + 0.5",
    "add-in-place": "a.add_(b)",
    "relu": "relu(a)",
    "sum": "a.sum()",
    "matmul": "matmul(square_a, square_b)",
    "mul-grad": "a * w",
}

# Weft's time is compared with a limit. PyTorch only confirms the result.
RECORDED = {
    "record": "layers(a, b)",
    "record-views": "transposed_layers(square_a, square_b)",
    "record-grad": "layers(a, w)",
    "record-backward": "grad(layers(a, w), w, b)[0]",
}

CASES = {**RECORDED, **EAGER}
