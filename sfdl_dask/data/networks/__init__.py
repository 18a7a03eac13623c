"""Face networks: finding their files, and running them on crops."""
