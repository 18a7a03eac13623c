"""From users' files to sets: finding clips, preparing their frames, and storing them."""
