"""Trends through a series of rasters."""

from zoo.dynamics.trend.job import Trend, has_trend, trend

__all__ = ["Trend", "has_trend", "trend"]
