"""Comparing embeddings: their cosine, and as much learning as held-out people show to help."""
