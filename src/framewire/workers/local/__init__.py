"""Worker processes on this machine.

pool.py starts one supervisor thread (supervisor.py) for each worker, and for each spare. process.py starts,
measures and kills the process, and child.py is what runs in it.
"""
