"""From image and video files to faces of one size."""
