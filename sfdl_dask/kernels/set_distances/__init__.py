"""Distances between whole sets, for the image-set baselines."""
