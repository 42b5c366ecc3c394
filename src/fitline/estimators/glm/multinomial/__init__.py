"""Logistic regression for three classes or more."""
