"""From wanted frames to decoded ones.

`track` makes decoders, `inspection` tells whether seeking is exact, `keyframes` what a decoder needs to start
at one, and `gpu` whether NVDEC works, in the context that `cuda` keeps. Then `planning` finds the spans of
packets to decode, `threads` shares them out, and `seeking` goes on with a decoder or has `starting` make one.
`spans` feeds it, without the packets that `headers/` rules out, and `checking` checks what comes out.
`sequential` is the fallback.
"""
