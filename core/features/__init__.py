"""Feature extraction: devices, weights, feature maps, attention and keypoint selection."""
