"""Decoded frames in the form that the encoder takes. Most are that already, and pass untouched."""

import struct
from fractions import Fraction
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange

from framewire._core import pyav
from framewire._core.frame_fields import FrameFields
from framewire.decode.pixels.converter import (
    Orientation,
    View,
    assumed_matrix,
    implied_color_tags,
    plausible_aspect,
)
from framewire.decode.pixels.scalers import has_alpha, is_full_range, rows_of
from framewire.decode.pixels.tonemap import HDR_TRANSFERS
from framewire.encode.video.encoder import PictureTags
from framewire.sampling.size import Size, place_frame

# By their H.273 numbers, with the names that swscale has for them.
_MATRICES = {1: "bt709", 4: "fcc", 5: "bt470", 6: "smpte170m", 7: "smpte240m", 9: "bt2020", 10: "bt2020"}
_UNSPECIFIED = 2
_CHROMA_LOCATIONS = ("unspecified", "left", "center", "topleft", "top", "bottomleft", "bottom")


class StoredForm(NamedTuple):
    """A picture as the file holds it, and the turn that is left to a player."""

    size: Size
    tags: PictureTags
    orientation: Orientation


def is_plain_yuv(frame: av.VideoFrame) -> bool:
    format = frame.format
    is_yuv = len(format.components) == 3 and not (format.is_rgb or format.name.startswith("xyz"))
    return is_yuv and not has_alpha(frame) and frame.colorspace in (*_MATRICES, _UNSPECIFIED)


def depth_of(frame: av.VideoFrame) -> int:
    return int(frame.format.components[0].bits)


def stored_form(frame: av.VideoFrame, view: View, *, keeps_geometry: bool) -> StoredForm:
    """Unless the file `keeps_geometry`, the rotation and the pixels' shape are applied to the pixels."""
    aspect, shown = _aspect_of(frame, view), view.crop_of(frame) or frame
    size = Size(shown.width, shown.height) if keeps_geometry else view.size_of(frame, aspect)
    # Players guess a missing matrix from the size, so it has to be stated where the size changes.
    is_same_size = size == (frame.width, frame.height) and not (size.width % 2 or size.height % 2)
    matrix = frame.colorspace if is_same_size else _matrix_of(frame)
    range = ColorRange.JPEG if is_full_range(frame) else ColorRange.MPEG
    aspect = aspect.limit_denominator(2**12) if keeps_geometry else Fraction(1)
    tags = PictureTags(matrix, range, *pyav.color_tags(frame), aspect)
    return StoredForm(size, tags, view.orientation if keeps_geometry else Orientation())


def encoder_options(frame: av.VideoFrame, encoder: str) -> dict[str, str]:
    """What the frame tells beyond its tags: where its chroma lies, and the display that HDR was graded on."""
    options = {"chroma_sample_location": _CHROMA_LOCATIONS[FrameFields().color_tags(frame)[2]]}
    if encoder not in ("libx264", "libx265") or pyav.color_tags(frame)[1] not in HDR_TRANSFERS:
        return options
    names = ("master-display", "max-cll") if encoder == "libx265" else ("mastering-display", "cll")
    params = []
    if display := frame.side_data.get("MASTERING_DISPLAY_METADATA"):
        *terms, has_primaries, has_luminance = struct.unpack_from("22i", bytes(display))
        if has_primaries and has_luminance and all(terms[1::2]):
            *places, least, most = (a / b for a, b in zip(terms[::2], terms[1::2], strict=True))
            numbers = [*(round(it * 50_000) for it in places), round(most * 10_000), round(least * 10_000)]
            params.append(
                f"{names[0]}=" + "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({8},{9})".format(*numbers)
            )
    if level := frame.side_data.get("CONTENT_LIGHT_LEVEL"):
        params.append("{}={},{}".format(names[1], *struct.unpack_from("2I", bytes(level))))
    return options | ({f"{encoder.removeprefix('lib')}-params": ":".join(params)} if params else {})


def lost_metadata(frame: av.VideoFrame, options: dict[str, str]) -> list[str]:
    kinds = {"Dolby Vision": "DOVI_METADATA", "HDR10+": "DYNAMIC_HDR_PLUS"}
    if not any(name.endswith("-params") for name in options):
        kinds["mastering display"] = "MASTERING_DISPLAY_METADATA"
    is_hdr = pyav.color_tags(frame)[1] in HDR_TRANSFERS
    return [name for name, kind in kinds.items() if is_hdr and frame.side_data.get(kind)]


class YuvFitter:
    """Gives every frame the `form` of the `first`, on a `canvas` up to a row and a column larger."""

    def __init__(self, first: av.VideoFrame, view: View, form: StoredForm, format: str, canvas: Size) -> None:
        self._view, self._form, self._format, self._canvas = view, form, format, canvas
        self._matrix = _matrix_of(first)
        self._turn = view.orientation if form.orientation != view.orientation else Orientation()
        self._shown = view.size_of(first, _aspect_of(first, view))
        self._fields = FrameFields()
        self._setting: object = None
        self._graph: Any = None
        self._size = form.size
        self.notes: dict[str, None] = {}

    def fit(self, frame: av.VideoFrame) -> av.VideoFrame:
        aspect = _aspect_of(frame, self._view, self._fields)
        setting = frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range, aspect
        if frame.interlaced_frame and min(frame.width, frame.height) >= 8:
            self.notes["interlaced frames were deinterlaced"] = None
            # As in a read, each frame is taken alone, and that needs a filter of its own.
            graph = pyav.filter_graph(frame, [("yadif", "mode=send_frame"), *self._filters(frame, aspect)])
            graph.vpush(frame)
            graph.vpush(None)
            return self._framed(graph.vpull())
        if setting != self._setting:
            filters = self._filters(frame, aspect)
            self._setting, self._graph = setting, pyav.filter_graph(frame, filters) if filters else None
        if self._graph:
            self._graph.vpush(frame)
            frame = self._graph.vpull()
        return self._framed(frame)

    def _filters(self, frame: av.VideoFrame, aspect: Fraction) -> list[tuple[str, str]]:
        view, turn, filters = self._view, self._turn, []
        if crop := view.crop_of(frame):
            if not pyav.can_crop_at(frame, crop.x):
                filters.append(("format", "yuv444p16le"))
            filters.append(("crop", f"x={crop.x}:y={crop.y}:w={crop.width}:h={crop.height}:exact=1"))
        shown, stored = view.size_of(frame, aspect), crop or frame
        if shown != self._shown:
            self.notes[
                f"the picture changes its size, and was fitted to {self._shown.width}x{self._shown.height}"
            ] = None
        left = self._form.orientation
        size = turn.turn(
            place_frame(left.turn(shown), left.turn(self._shown), self._form.size, "stretch").size
        )
        is_full = self._form.tags.range == ColorRange.JPEG
        wanted = size, self._format, self._matrix, is_full
        if wanted != (
            (stored.width, stored.height),
            frame.format.name,
            _matrix_of(frame),
            is_full_range(frame),
        ):
            ranges = ("pc" if it else "tv" for it in (is_full_range(frame), is_full))
            scale = "w={}:h={}:in_range={}:out_range={}:flags=bicubic+accurate_rnd".format(*size, *ranges)
            matrices = (
                f"in_color_matrix={_MATRICES[_matrix_of(frame)]}:out_color_matrix={_MATRICES[self._matrix]}"
            )
            filters += [
                # swscale refuses a reserved value of these, although it is asked to convert neither.
                ("setparams", "color_primaries=unknown:color_trc=unknown"),
                ("scale", f"{scale}:{matrices}:threads=1"),
            ]
        filters += [("transpose", "cclock_flip")] * turn.transpose
        filters += [("hflip", "")] * turn.flip_x + [("vflip", ""), ("copy", "")] * turn.flip_y
        return [*filters, ("format", self._format)] if filters else []

    def _framed(self, frame: av.VideoFrame) -> av.VideoFrame:
        """With black bars up to the form's size, and a copy of the last row and column beyond that."""
        if (frame.width, frame.height) == self._canvas:
            return frame
        canvas, size, depth = av.VideoFrame(*self._canvas, self._format), self._form.size, depth_of(frame)
        dtype, black = "u1" if depth == 8 else "<u2", 0 if self._form.tags.range == ColorRange.JPEG else 16
        for number, (source, plane) in enumerate(zip(frame.planes, canvas.planes, strict=True)):
            across, down = round(canvas.width / plane.width), round(canvas.height / plane.height)
            # Even, so that luma and chroma move alike.
            x, y = (
                (size.width - frame.width) // 4 * 2 // across,
                (size.height - frame.height) // 4 * 2 // down,
            )
            rows = rows_of(plane, dtype, plane.width)
            rows[:] = (128 if number else black) << (depth - 8)
            rows[y : y + source.height, x : x + source.width] = rows_of(source, dtype, source.width)
            width, height = -(-size.width // across), -(-size.height // down)
            rows[:, width:] = rows[:, width - 1 : width]
            rows[height:] = np.array(rows[height - 1])
        return canvas


def _aspect_of(frame: av.VideoFrame, view: View, fields: FrameFields | None = None) -> Fraction:
    if view.aspect_may_change:
        return plausible_aspect((fields or FrameFields()).pixel_aspect(frame))
    return view.pixel_aspect


def _matrix_of(frame: av.VideoFrame) -> int:
    """The one by which a read converts the frame."""
    if frame.colorspace in _MATRICES:
        return int(frame.colorspace)
    return assumed_matrix(frame, implied_color_tags(frame)[0])
