"""The tables of a report, and their text formats."""
