"""Dynamo's encode worker, and the NIXL transfers that it makes.

endpoint.py serves an `EncodeWorker` (encode_worker.py), which decodes with a `Loader` and sends the frames
through a `NixlLink` (nixl_link.py). nixl_agent.py wraps NIXL, and nixl_metadata.py is what peers exchange.
"""
