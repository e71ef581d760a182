"""From bytes to packets. Nothing here decodes.

`demuxer` opens a file with FFmpeg, which reads it through `callbacks`. `packet_table` is the list of a
stream's packets, `packet_listing` makes and caches that list, and `packet_reader` fetches their bytes.
`mp4` lists them from the file's own index, and `listing` by a scan, which it checks against the file's
`structure` or, for `matroska`, its elements. `pieces` is what the demuxer is shown of a holed or joined file.
`seek_index` lists only stretches of a stream.
"""
