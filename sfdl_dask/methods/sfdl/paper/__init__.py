"""SFDL's published objective (Eq. 7), its solver, and decisions by votes."""
