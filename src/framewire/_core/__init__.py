"""What every part is built on. Nothing here knows about video."""
