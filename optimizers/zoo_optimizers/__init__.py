"""Optimizers as Optuna samplers, and the ensemble that they tune."""

import lazy_loader

# Applying a saved ensemble needs no sampler, and so no Optuna.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
