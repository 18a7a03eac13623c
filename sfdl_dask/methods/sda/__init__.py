"""Scenario oriented discriminant analysis: one map for stills and one for video frames."""
