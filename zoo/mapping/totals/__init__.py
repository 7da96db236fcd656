"""Zone totals: the sums over a map, their errors, and estimates from a probability sample."""
