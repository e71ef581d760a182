"""The "judge" method: a large model sees the rubric and the recording's states, and gives the verdicts.

`windows` fits the recording into as few requests as the model takes. `request` words one, and reads
its reply.
"""
