"""The routes that read media, and the files that clients upload."""
