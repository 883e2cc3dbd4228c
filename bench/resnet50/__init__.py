"""The ResNet-50 training step."""
