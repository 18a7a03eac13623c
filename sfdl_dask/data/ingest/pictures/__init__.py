"""From image and video files to grey faces of one size."""
