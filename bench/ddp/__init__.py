"""The ResNet-50 training step on several ranks."""
