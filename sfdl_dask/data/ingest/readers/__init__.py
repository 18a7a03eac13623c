"""Readers: each turns one kind of source into clips."""
