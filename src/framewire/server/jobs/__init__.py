"""Jobs and uploaded files, which outlast their request and a crash.

`store` keeps a row in `database` and a folder for each. `records` has the rows' types, and `folders` writes
and reads what is in a job's folder. `runner` gives queued jobs to the engine.
"""
