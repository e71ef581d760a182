"""Workers on a Ray cluster.

`RayLoader` (loader.py) joins a cluster (cluster.py) and opens a pool (pool.py), which has one supervisor
thread (supervisor.py) for each actor (actor.py). shared_paths.py decides whether a local file is sent by
name or by content.
"""
