"""The embedded Leaflet map. The page, its scripts and its tiles are all served through the sightline:// scheme."""
