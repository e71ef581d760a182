"""What every route shares. It knows nothing of the store or the models.

A request passes `middleware`, which asks `auth` whether to serve it. Its route reads it with `bodies`, into
a model built from `schemas`, and takes from `quotas`. Replies are JSON, `sse`, `ranges` or `errors`.
"""
