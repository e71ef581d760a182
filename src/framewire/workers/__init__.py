"""Where decoding runs for untrusted callers, and how frames come back.

A `Loader` (loader.py) admits a call and submits it to a pool as a work item (pool.py). It waits in a queue
(queue.py) until a supervisor thread sends it to its worker (messages.py), enforces its deadline, and
replaces a worker that fails. local/ has worker processes on this machine, ray/ has actors on a cluster, and
transport/ carries bytes between processes. On the caller's side, sending.py prepares a source, relay.py
passes on a live one, waiting.py waits for the result, and cuts.py stores the file that a worker has cut.
"""
