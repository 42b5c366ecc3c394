"""One statistical method a file."""
