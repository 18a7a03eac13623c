"""Hand-made descriptors of grey frames."""
