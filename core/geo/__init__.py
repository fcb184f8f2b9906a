"""Geodesy, coordinate reference systems, GPS tracks, the gazetteer and basemap tiles."""
