"""Scripts that make the held-out screen recordings. `__main__` says how to run them."""
