"""`cut`."""


class Cut:
    """What `cut` wrote."""


def cut() -> Cut:
    """Write exactly the frames from `start` to `end`."""
    raise NotImplementedError
