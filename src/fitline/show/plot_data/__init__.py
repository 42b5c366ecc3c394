"""What the plots show, worked out with no drawing."""
