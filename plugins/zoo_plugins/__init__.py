"""The built-in models. The core finds them through entry points, as it finds a stranger's."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
