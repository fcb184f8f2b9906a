"""The Qt graphical user interface."""
