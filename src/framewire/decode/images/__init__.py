"""Image files, as a browser shows them.

`files` opens one, mostly through `pillow`, and gives a `picture`: stored pixels and their tags. Showing it
takes `samples` to 8 bits and `colors` to sRGB. `bmp`, `gif`, `heif`, `jpeg`, `png`, `tiff` and `webp` know
what Pillow passes over or refuses in each format, and `ffmpeg` decodes the formats that it lacks. `animation`
draws the frames of a GIF or an APNG on each other, and `runs` finds files that follow each other in one
stream. `given` takes a caller's own PIL image or array.
"""
