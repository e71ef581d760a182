"""Frame interpolation and upscaling, as filters over a stream of frames.

`enhancer` does what `options` ask: it interpolates by optical `flow` or by `rife`, and then calls `upscale`.
`weights` finds and safely reads a model's weights.
"""
