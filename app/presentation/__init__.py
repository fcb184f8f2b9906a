"""Text and HTML formatting that the command line and the GUI share, without Qt."""
