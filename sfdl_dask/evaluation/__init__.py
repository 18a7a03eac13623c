"""Protocols, metrics, sweeps and their results."""
