"""From wanted frames to decoded ones."""
