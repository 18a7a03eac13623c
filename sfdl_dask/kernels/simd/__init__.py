"""Explicit vector instructions, for use inside other kernels."""
