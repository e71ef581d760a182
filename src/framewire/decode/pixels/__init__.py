"""From a decoded frame or an image to the RGB picture that a player shows.

`converter` orients, deinterlaces and resizes frames, `tonemap` maps HDR to SDR, and `images` resizes stills.
"""
