"""What `resnet50`, `models` and `fusion` share: one step, taken in turns by Weft and PyTorch."""
