"""Eigenvectors, scatters, subspaces and whitening."""
