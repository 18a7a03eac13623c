"""The charts and pictures of a report."""
