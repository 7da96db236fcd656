"""GEDI granules to a table of shots."""
