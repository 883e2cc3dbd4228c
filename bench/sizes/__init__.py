"""Functions whose inputs have a new size on every call."""
