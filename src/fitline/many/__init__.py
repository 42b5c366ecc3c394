"""Fits by group, by window and by response, which are solved side by side."""
