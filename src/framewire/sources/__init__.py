"""Bytes from anywhere."""
