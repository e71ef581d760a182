"""Where decoding runs, and how frames come back."""
