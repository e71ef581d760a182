"""From bytes to packets."""
