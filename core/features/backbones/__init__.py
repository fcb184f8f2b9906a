"""The neural networks that compute feature maps."""
