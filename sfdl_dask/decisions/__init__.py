"""All that turns scores into answers."""
