"""What happens between an accepted request and its result.

`references` are read on the caller's thread. On the model's thread (`executors`), an `execution` calls the
generator and puts its chunks on one of the `queues`. A `stream` hands those to its caller; a `job` passes
them to `saving`, on the writer's thread. `metrics` times the stages.
"""
