"""Models that choose among settings or other models, on inner folds."""
