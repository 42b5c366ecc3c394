"""Files, and the tables inside them."""
