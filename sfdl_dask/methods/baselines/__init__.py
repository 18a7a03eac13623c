"""Image-set and still-to-video baselines, and the parts that they share."""
