"""Pure arithmetic: which frames, and at what size."""
