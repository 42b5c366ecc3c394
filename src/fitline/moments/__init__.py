"""The immutable summary of a table's rows, and its solution."""
