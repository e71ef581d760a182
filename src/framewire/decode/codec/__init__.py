"""From wanted frames to decoded ones.

`track` makes decoders, `inspection` tells whether seeking is exact, `keyframes` what a decoder needs to start
at one, and `gpu` whether NVDEC works. Then `planning` finds the spans of packets to decode, `threads` shares
them out, and `seeking` decodes and checks each, without the packets that `headers/` rules out.
`sequential` is the fallback.
"""
