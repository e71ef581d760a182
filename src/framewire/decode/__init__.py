"""Reading: index, plan, decode, picture."""
