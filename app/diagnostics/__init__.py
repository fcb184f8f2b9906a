"""The installation checks that `sightline doctor` runs."""
