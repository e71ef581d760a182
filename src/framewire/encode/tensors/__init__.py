"""A model's output, in any layout and range, as uint8 frames and float32 audio."""
