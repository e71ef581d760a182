"""From a packet table to the frames that a player shows. This is arithmetic, and reads no bytes.

`timestamps` repairs the times. `frame_index` orders the frames, and tells what each needs and which are lost.
"""
