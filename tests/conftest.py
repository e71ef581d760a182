import gc
import os
import signal

# The tests' own PyAV objects start threads, and a child that collects one waits for ever for them.
# test_forks.py checks framewire's, in a process without this hook.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=gc.collect)

# A shell without job control starts `pytest &` with SIGINT ignored, and every child would inherit that.
# A handler is not inherited, so with one here the children can be interrupted as they are in a terminal.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
