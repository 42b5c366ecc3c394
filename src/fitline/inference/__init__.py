"""What follows from any fit: covariances, tests, intervals and checks."""
