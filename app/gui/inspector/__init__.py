"""The tabs that compare the query image with the selected candidate."""
