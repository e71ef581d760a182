import gc
import os
import signal

# PyAV's scalers start threads by default. If one lies in a cycle of garbage at a fork, the child's collector
# frees it and waits for ever for threads that the child does not have.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=gc.collect)

# A shell without job control starts `pytest &` with SIGINT ignored, and every child would inherit that.
# A handler is not inherited, so with one here the children can be interrupted as they are in a terminal.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
