"""One way from frames to rows of features, for every method."""
