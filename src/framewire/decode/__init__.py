"""Reading: from bytes to an index, a plan, decoded frames, and pictures or sound."""
