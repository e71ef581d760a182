"""Image files written byte by byte, with the tags and flaws that Pillow does not write."""

import io
import itertools
import struct
import zlib

import av
import numpy as np
from PIL import Image

# Red, green and blue as XYZ under D50, as the published profiles have them.
ADOBE_RGB = ((0.60974, 0.31111, 0.01947), (0.20528, 0.62567, 0.06087), (0.14919, 0.06322, 0.74457))
_D50 = (0.9642, 1.0, 0.8249)


def saved(image, format, **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, format, **options)
    return file.getvalue()


def blocks(channels=3, bits=8, seed=0, side=8):
    """Sixteen squares of random colours."""
    values = np.random.default_rng(seed).integers(0, 2**bits, (4, 4, channels))
    return values.repeat(side, 0).repeat(side, 1).astype(np.uint16 if bits > 8 else np.uint8)


def _fixed(*values):
    return struct.pack(f">{len(values)}i", *(round(value * 65536) for value in values))


def _profile(space, tags, device=b"mntr", connection=b"XYZ "):
    tags = {b"wtpt": b"XYZ \0\0\0\0" + _fixed(*_D50), **tags}
    table, body, start = b"", b"", 132 + 12 * len(tags)
    for name, content in tags.items():
        table += name + struct.pack(">II", start + len(body), len(content))
        body += content + bytes(-len(content) % 4)
    header = struct.pack(
        ">I4xI4s4s4s12x4s28x", start + len(body), 0x02100000, device, space, connection, b"acsp"
    )
    return (header + _fixed(*_D50)).ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


def _curve(gamma):
    return b"curv" + struct.pack(">4xIH", 1, round(gamma * 256))


def rgb_profile(gamma=2.2, primaries=ADOBE_RGB, cicp=None):
    tags = {
        b"%cXYZ" % name: b"XYZ \0\0\0\0" + _fixed(*xyz) for name, xyz in zip(b"rgb", primaries, strict=True)
    }
    tags |= {b"%cTRC" % name: _curve(gamma) for name in b"rgb"}
    return _profile(b"RGB ", tags | ({b"cicp": b"cicp\0\0\0\0" + bytes(cicp)} if cicp else {}))


def grey_profile(gamma):
    return _profile(b"GRAY", {b"kTRC": _curve(gamma)})


def cmyk_profile():
    """Dull inks on white paper, as a table of Lab."""
    c, m, y, k = np.indices((5,) * 4).reshape(4, -1) / 4
    lab = [
        (100 - 25 * c - 30 * m - 8 * y) * (1 - 0.8 * k),
        (30 * m - 20 * c) * (1 - k),
        (35 * y - 20 * c) * (1 - k),
    ]
    table = np.stack([lab[0] * 2.55, lab[1] + 128, lab[2] + 128], 1).round().astype(np.uint8).tobytes()
    same = bytes(range(256))
    lut = b"mft1\0\0\0\0\4\3\5\0" + _fixed(*np.eye(3).flat) + same * 4 + table + same * 3
    return _profile(b"CMYK", {b"A2B0": lut}, b"prtr", b"Lab ")


def chunk(kind, content=b""):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def _scanlines(samples, bits):
    rows = samples.reshape(len(samples), -1)
    if bits < 8:
        digits = np.unpackbits(rows.astype(np.uint8)[..., None], axis=2)[..., -bits:]
        rows = np.packbits(digits.reshape(len(rows), -1), axis=1)
    return zlib.compress(
        b"".join(b"\0" + row.astype(">u2" if bits == 16 else "u1").tobytes() for row in rows)
    )


def _png(shape, bits, palette, body):
    colour_type = 3 if palette else {1: 0, 2: 4, 3: 2, 4: 6}[shape[2]]
    header = chunk(b"IHDR", struct.pack(">IIBB3x", shape[1], shape[0], bits, colour_type))
    return b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND")


def png(samples, *chunks, bits=8, after=b""):
    """`samples` is (H, W, channels). A PLTE among the chunks makes them indices."""
    head = b"".join(chunks)
    return _png(
        samples.shape, bits, b"PLTE" in head, head + chunk(b"IDAT", _scanlines(samples, bits)) + after
    )


def apng(frames, *chunks, bits=8, default=None):
    """Each frame is (samples, x, y, dispose, blend), for a tenth of a second."""
    body, number = chunk(b"acTL", struct.pack(">II", len(frames), 0)) + b"".join(chunks), 0
    if default is not None:
        body += chunk(b"IDAT", _scanlines(default, bits))
    for samples, x, y, dispose, blend in frames:
        body += chunk(
            b"fcTL", struct.pack(">5I2H2B", number, *samples.shape[1::-1], x, y, 1, 10, dispose, blend)
        )
        if number or default is not None:
            number += 1
            body += chunk(b"fdAT", struct.pack(">I", number) + _scanlines(samples, bits))
        else:
            body += chunk(b"IDAT", _scanlines(samples, bits))
        number += 1
    shape = (frames[0][0] if default is None else default).shape
    return _png(shape, bits, any(b"PLTE" in each for each in chunks), body)


def gamma(value):
    return chunk(b"gAMA", struct.pack(">I", round(value * 100_000)))


def chromaticities(*xy):
    return chunk(b"cHRM", struct.pack(">8I", *(round(value * 100_000) for value in xy)))


def iccp(profile):
    return chunk(b"iCCP", b"name\0\0" + zlib.compress(profile))


def cicp(primaries, transfer, full=1):
    return chunk(b"cICP", bytes((primaries, transfer, 0, full)))


def gif(size, frames):
    """Each frame is (indices under 128, x, y, disposal, transparent index or None)."""
    palette = np.random.default_rng(1).integers(0, 256, 768, np.uint8).tobytes()
    data = b"GIF89a" + struct.pack("<HHBBB", *size, 0xF7, 5, 0) + palette
    for indices, x, y, disposal, clear in frames:
        data += b"\x21\xf9\x04" + struct.pack("<BHBx", disposal << 2 | (clear is not None), 10, clear or 0)
        data += b"," + struct.pack("<4HB", x, y, *indices.shape[1::-1], 0) + b"\x07"
        # A clear code before every few pixels keeps LZW's codes at one byte each.
        flat = indices.astype(np.uint8).tobytes()
        for at in range(0, len(flat), 100):
            data += bytes((len(flat[at : at + 100]) + 1, 128)) + flat[at : at + 100]
        data += b"\x01\x81\0"
    return data + b";"


def with_nclx(data, primaries, transfer):
    """An AVIF or HEIC whose `colr` boxes state other colours."""
    first, *rest = data.split(b"colrnclx")
    assert rest
    return b"colrnclx".join([first, *(struct.pack(">HH", primaries, transfer) + part[4:] for part in rest)])


def bmp_with_profile(rgb, profile):
    height, width, _ = rgb.shape
    rows = rgb[::-1, :, ::-1].tobytes()
    header = struct.pack(
        "<IiiHHII32x4s48xIII4x",
        124,
        width,
        height,
        1,
        24,
        0,
        len(rows),
        b"DEBM",
        4,
        124 + len(rows),
        len(profile),
    )
    return b"BM" + struct.pack("<I4xI", 138 + len(rows) + len(profile), 138) + header + rows + profile


def bmp_with_masks(pixels, masks):
    """`pixels` are uint16 or uint32, in rows of an even width."""
    header = struct.pack("<IiiHHI20x4I", 56, *pixels.shape[::-1], 1, pixels.itemsize * 8, 3, *masks)
    return b"BM" + struct.pack("<I4xI", 70 + pixels.nbytes, 70) + header + pixels[::-1].tobytes()


def box(kind, *parts):
    return struct.pack(">I", 8 + sum(map(len, parts))) + kind + b"".join(parts)


def avif(tiles, config, size, *properties, columns=1, bits=8):
    """An AVIF of AV1 packets, each of `size`. Several make a grid. `properties` are those of the whole."""
    rows, items = len(tiles) // columns, [(b"av01", tile) for tile in tiles]
    whole = (size[0] * columns, size[1] * rows)
    listed = [box(b"av1C", config), box(b"pixi", bytes(4), bytes((3, bits, bits, bits)))]
    listed += [*(box(b"ispe", struct.pack(">4xII", *each)) for each in (size, whole)), *properties]
    own, references = [0x80 | number for number in range(5, len(listed) + 1)], b""
    links = [[0x81, 2, 3, *own]]
    if len(tiles) > 1:
        items.append((b"grid", struct.pack(">2xBBHH", rows - 1, columns - 1, *whole)))
        links = [*[[0x81, 2, 3]] * len(tiles), [2, 4, *own]]
        numbers = (len(items), len(tiles), *range(1, len(items)))
        references = box(b"iref", bytes(4), box(b"dimg", np.array(numbers, ">u2").tobytes()))
    count = struct.pack(">H", len(items))
    kinds = [box(b"infe", struct.pack(">B3xH2x4sx", 2, n, kind)) for n, (kind, _) in enumerate(items, 1)]
    linked = [struct.pack(">HB", n, len(each)) + bytes(each) for n, each in enumerate(links, 1)]

    def head(start):
        starts = start + np.cumsum([0, *(len(data) for _, data in items)])
        places = [struct.pack(">H2xHII", n + 1, 1, starts[n], len(data)) for n, (_, data) in enumerate(items)]
        return box(b"ftyp", b"avif\0\0\0\0avifmif1miaf") + box(
            b"meta",
            bytes(4) + box(b"hdlr", bytes(8), b"pict", bytes(13)) + box(b"pitm", bytes(4), count),
            box(b"iloc", b"\0\0\0\0\x44\0", count, *places)
            + box(b"iinf", bytes(4), count, *kinds)
            + references,
            box(b"iprp", box(b"ipco", *listed), box(b"ipma", bytes(6), count, *linked)),
        )

    return head(len(head(0)) + 8) + box(b"mdat", *(data for _, data in items))


def clap(width, height, x, y):
    """`x` and `y` lead from the picture's centre to the crop's."""
    return box(b"clap", struct.pack(">8i", width, 1, height, 1, x, 1, y, 1))


def tiff(values, *, order="<", planar=False, tile=None, predictor=1, extra=None):
    """(H, W, channels) of any type, deflated, in strips of 5 rows or in square tiles."""
    height, width, channels = values.shape
    pieces = []
    for plane in np.split(values, channels if planar else 1, axis=2):
        rows, columns = (tile, tile) if tile else (5, width)
        plane = np.pad(plane, ((0, -height % rows if tile else 0), (0, -width % columns), (0, 0)))
        for y, x in itertools.product(range(0, height, rows), range(0, width, columns)):
            piece = plane[y : y + rows, x : x + columns]
            if predictor == 3:
                ranks = (
                    piece.astype(piece.dtype.newbyteorder(">"))
                    .view("u1")
                    .reshape(len(piece), -1, piece.itemsize)
                )
                piece = ranks.swapaxes(1, 2).reshape(len(piece), -1, piece.shape[2])
            if predictor > 1:
                piece = np.concatenate((piece[:, :1], np.diff(piece, axis=1)), axis=1)
            pieces.append(zlib.compress(piece.astype(piece.dtype.newbyteorder(order)).tobytes()))
    sizes = list(map(len, pieces))
    places = (8 + np.cumsum([0, *sizes[:-1]])).tolist()
    tags = {
        256: [width],
        257: [height],
        258: [values.itemsize * 8] * channels,
        259: [8],
        262: [1 + (channels > 2)],
    }
    tags |= {
        277: [channels],
        284: [1 + planar],
        317: [predictor],
        339: ["_uif".index(values.dtype.kind)] * channels,
    }
    tags |= (
        {322: [tile], 323: [tile], 324: places, 325: sizes} if tile else {273: places, 278: [5], 279: sizes}
    )
    tags |= {338: [extra]} if extra else {}
    body, entries = b"".join(pieces), b""
    for name, numbers in sorted(tags.items()):
        entries += struct.pack(
            f"{order}HHII", name, 4, len(numbers), 8 + len(body) if numbers[1:] else numbers[0]
        )
        body += struct.pack(f"{order}{len(numbers)}I", *numbers)
    start = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(f"{order}I", 8 + len(body))
    return start + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


def by_ffmpeg(rgb, codec, pixel_format, **options):
    encoder = av.CodecContext.create(codec, "w")
    encoder.height, encoder.width = rgb.shape[:2]
    encoder.pix_fmt, encoder.options, encoder.time_base = pixel_format, options, 1
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
    return b"".join(map(bytes, encoder.encode(frame) + encoder.encode()))


# The stills that FFmpeg decodes for us, each with a layout that it writes.
FFMPEG_STILLS = {
    **dict.fromkeys(("exr", "hdr"), "gbrpf32le"),
    **dict.fromkeys(("dpx", "pam", "sgi", "xwd", "jpegls"), "rgb24"),
    "ljpeg": "bgr24",
}
