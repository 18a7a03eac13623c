"""Finished cells on disk, as a Dataset, and as summaries."""
