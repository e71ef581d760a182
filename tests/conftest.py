import gc
import os

# PyAV's scalers start threads by default. If one lies in a cycle of garbage at a fork, the child's collector
# frees it and waits for ever for threads that the child does not have.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=gc.collect)
