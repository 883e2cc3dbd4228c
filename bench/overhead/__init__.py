"""The cost of one op."""
