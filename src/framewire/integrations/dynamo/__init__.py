"""Dynamo's encode worker, and the NIXL transfers that it makes."""
