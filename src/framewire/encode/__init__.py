"""Writing: a model's output as files, live streams, images and realtime frames."""
