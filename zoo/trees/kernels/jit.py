"""How the kernels are compiled. None allocates, so none needs numba's reference counting."""

from zoo.runtime.jit import njit

_UNWRAPPED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# Called from Python: runs without the GIL, and is kept on disk.
kernel = njit(_nrt=False, nogil=True, cache=True)
# Called from kernels only. Leaving out the wrappers shortens the first compilation.
routine = njit(_nrt=False, **_UNWRAPPED)
inline = njit(_nrt=False, forceinline=True, **_UNWRAPPED)
