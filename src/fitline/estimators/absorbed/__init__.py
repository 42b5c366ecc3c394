"""Fixed effects that are absorbed: taken out of the columns, in place of a dummy column for each level."""
