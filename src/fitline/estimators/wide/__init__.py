"""Penalised fits that work from the rows, so that nothing grows as the square of the columns."""
