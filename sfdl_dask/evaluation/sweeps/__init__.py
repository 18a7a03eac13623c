"""From a sweep file or one call of `evaluate` to finished cells."""
