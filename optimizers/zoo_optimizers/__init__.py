"""Optimizers: Optuna samplers that the core finds through the `zoo.optimizers` entry points."""
