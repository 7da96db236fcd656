"""The block engine, and predictions for rasters and tables."""
