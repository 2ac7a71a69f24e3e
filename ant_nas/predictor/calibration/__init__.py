"""What is fitted after training: calibration, thresholds and prediction intervals."""
