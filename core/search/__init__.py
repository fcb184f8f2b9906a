"""Nearest-neighbour indexes of global descriptors."""
