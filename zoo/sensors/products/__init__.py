"""Satellite products as their providers ship them, to masked and calibrated bands."""
