"""Image and video decoding, panorama projection and image transforms."""
