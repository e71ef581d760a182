"""Programs catch `decord._ffi.base.DECORDError` by that path, which is the one that tracebacks show."""
