"""The confidence of a result: its features, calibrated probabilities, verdict and explanation."""
