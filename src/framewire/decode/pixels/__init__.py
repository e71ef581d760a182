"""From a decoded frame or an image to the RGB picture that a player shows.

`converter` orients, deinterlaces and places frames, and `regions` tells which stored pixels a crop needs.
`rgb8` and `rgb16` make RGB of those with `scalers`, and `tonemap` maps HDR to SDR. `plain` is the short way
for a loop over single frames, and `images` resizes stills.
"""
