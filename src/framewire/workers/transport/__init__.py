"""How messages, arrays and files get from one process to another on this machine."""
