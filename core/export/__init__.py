"""Export of localization results to tables, GIS formats and geotagged images."""
