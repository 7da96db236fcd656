"""The Bayesian hierarchical model, its samplers, and predictions from its draws."""
