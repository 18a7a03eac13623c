"""Results as an HTML page, and as Markdown, LaTeX and CSV tables."""
