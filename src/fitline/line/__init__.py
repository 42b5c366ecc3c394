"""What only a fit with one predictor can do: the reverse line, calibration, Deming's line and a worked example."""
