"""Local feature matching and geometric verification."""
