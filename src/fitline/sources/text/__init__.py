"""Numbers and dates that are written as text."""
