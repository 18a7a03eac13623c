"""Sparse codes and the dictionaries that they use."""
