"""Task graphs, clusters, checkpoints and progress."""
