"""Who appears when in long videos."""
