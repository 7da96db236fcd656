"""Cubes, dated files and static rasters on one grid and one time axis, without gaps."""
