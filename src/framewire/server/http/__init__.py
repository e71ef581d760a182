"""What every route shares. It knows nothing of the store or the models.

A request comes over one of `connections` and passes `middleware`, which asks `auth` whether to serve it and
`clients` whose it is. Its route reads it with `bodies`, within the bounds of `values`, into a model built
from `schemas`, and takes from `quotas`. Replies are JSON, `sse`, `ranges` or `errors`.
"""
