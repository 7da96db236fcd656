"""From field plots and rasters to a validated map, with intervals and totals.

Each public name is imported on first use, so that `import zoo` and `zoo --help` are instant.
"""

import lazy_loader

__version__ = "0.5.1"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
