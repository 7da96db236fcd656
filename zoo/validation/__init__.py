"""Folds, metrics and the one cross-validation loop."""
