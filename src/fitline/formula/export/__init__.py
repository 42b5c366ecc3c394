"""A prediction as one expression tree, and that tree in other languages."""
