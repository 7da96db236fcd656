"""How the kernels are compiled. None allocates, so none needs numba's reference counting."""

from typing import Any

import numba

_njit: Any = numba.njit
_UNWRAPPED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# Called from Python: runs without the GIL, and is kept on disk.
kernel = _njit(_nrt=False, nogil=True, cache=True)
# Called from kernels only. Leaving out the wrappers shortens the first compilation.
routine = _njit(_nrt=False, **_UNWRAPPED)
inline = _njit(_nrt=False, forceinline=True, **_UNWRAPPED)
