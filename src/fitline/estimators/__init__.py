"""A file for each model: how its coefficients are found."""
