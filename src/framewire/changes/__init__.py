"""Where the picture changes."""
