"""Where the picture changes. finder.py follows a video's states, and regions.py compares two frames."""
