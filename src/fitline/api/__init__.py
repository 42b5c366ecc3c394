"""The public verbs. Each opens a source, works out a design, and calls a method."""
