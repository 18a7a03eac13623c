"""Sets that arrive as numbers: NumPy and MATLAB files, and arrays in memory."""
