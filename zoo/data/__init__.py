"""Plot tables, raster stacks, the feature schema and the simulated landscape."""
