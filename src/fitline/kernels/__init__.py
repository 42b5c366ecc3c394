"""Loops over plain arrays, and the threads that run them. The only floor that knows Numba."""
