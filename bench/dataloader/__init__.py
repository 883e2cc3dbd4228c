"""The image loader of Swin's training recipe."""
