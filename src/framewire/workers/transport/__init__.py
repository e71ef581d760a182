"""How data gets from one process to another on this machine.

channel.py sends pickles over a socket. Frames and other large values go beside them in shared memory
(shared_memory.py), and a caller's open file as a descriptor (files.py).
"""
