"""SFDL's default objective: whitening, then a margin on captured energy."""
