"""Regression that is fast, accurate and shows its working."""
