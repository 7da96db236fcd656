"""A residual network for single cells, with quantiles."""
