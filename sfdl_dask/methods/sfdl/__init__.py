"""Simultaneous feature and dictionary learning (Lu et al., ECCV 2014)."""
