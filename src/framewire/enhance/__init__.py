"""Frame interpolation and upscaling, as filters over a stream of frames."""
