"""Text, worked steps, plots and the report, from plain results."""
