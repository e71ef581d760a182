"""Writing a span of a video to a new file."""
