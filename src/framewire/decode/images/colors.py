"""The colour space that an image's tags state, and the way from it to sRGB."""

import io
import struct
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from framewire.decode.pixels import tonemap
from framewire.decode.pixels.tonemap import HDR_TRANSFERS, SRGB, TO_BT709, Curve, Planes

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

# The keys of `Image.info` that state colours, as Pillow and pillow-heif name them.
COLOR_TAGS = ("nclx_profile", "icc_profile", "srgb", "gamma", "chromaticity")

_BT709, _UNSPECIFIED, _BT2020 = 1, 2, 9
_D65, _ILLUMINANT_C = (0.3127, 0.3290), (0.310, 0.316)
# By their H.273 numbers: x and y of white, red, green and blue.
PRIMARIES = {
    1: (*_D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060),
    4: (*_ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),
    7: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),
    8: (*_ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    12: (*_D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    22: (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
# H.273 has several numbers for BT.709's transfer.
BT709_TRANSFERS = (1, 6, 14, 15)
CURVES: dict[int, Curve] = {
    4: lambda signal: signal**2.2,
    5: lambda signal: signal**2.8,
    7: lambda signal: np.where(signal < 0.0913, signal / 4, ((signal + 0.1115) / 1.1115) ** (1 / 0.45)),
    8: lambda signal: signal,
    17: lambda signal: signal**2.6 * 52.37 / 48,
}
_BRADFORD = np.array(((0.8951, 0.2664, -0.1614), (-0.7502, 1.7135, 0.0367), (0.0389, -0.0685, 1.0296)))
# The many profiles that mean sRGB differ from each other by up to this many levels.
_SRGB_SLACK = 2
_PROFILE_MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
_MAX_PROFILE_TAGS = 100

# Gives an image's samples with more than 8 bits, or None if it has no more.
Deep = Callable[[], Planes | None]


class Profile(NamedTuple):
    """An ICC profile."""

    transform: "ImageCmsTransform"

    def apply(self, image: Image.Image, deep: Deep) -> Image.Image:
        mode = self.transform.input_mode
        if mode == "L":
            ramp = self.transform.apply(Image.frombytes("L", (256, 1), bytes(range(256))))
            return image.convert("L").point(np.asarray(ramp)[0, :, 1].tolist())
        return self.transform.apply(image if image.mode == mode else image.convert(mode))


class LikeVideo(NamedTuple):
    """HDR or a wide gamut, which gets the colours that a video with these tags gets."""

    primaries: int
    transfer: int

    def apply(self, image: Image.Image, deep: Deep) -> Image.Image:
        return Image.fromarray(tonemap.to_sdr(deep() or _planes(image), self.transfer, self.primaries))

    def apply_deep(self, planes: Planes) -> NDArray[Any]:
        return tonemap.to_sdr(planes, self.transfer, self.primaries, "uint16")


class Calibrated(NamedTuple):
    """A curve to linear light, and a matrix from there to BT.709's primaries."""

    to_light: Curve
    matrix: NDArray[np.float64]

    def apply(self, image: Image.Image, deep: Deep) -> Image.Image:
        planes = deep()
        if planes is None and np.allclose(self.matrix, np.eye(3), atol=2e-4):
            levels = tonemap.light_to_srgb(self.to_light(np.linspace(0, 1, 256)).clip(max=1))
            return image.convert("RGB").point(np.rint(255 * levels).astype(int).tolist() * 3)
        return Image.fromarray(tonemap.to_srgb(planes or _planes(image), self.to_light, self.matrix))

    def apply_deep(self, planes: Planes) -> NDArray[Any]:
        return tonemap.to_srgb(planes, self.to_light, self.matrix, "uint16")


ColorSpace = Profile | LikeVideo | Calibrated


def is_hdr(space: ColorSpace | None) -> bool:
    return isinstance(space, LikeVideo) and space.transfer in HDR_TRANSFERS


def nclx(primaries: int, transfer: int) -> dict[str, Any]:
    """The tag for these H.273 numbers."""
    return {"nclx_profile": {"color_primaries": primaries, "transfer_characteristics": transfer}}


def color_space(
    image: Image.Image, tags: Mapping[Any, Any], note: Callable[[str], None]
) -> ColorSpace | None:
    """By the first tag that counts, in a browser's order. None for sRGB, which an untagged image is too."""
    if profile := tags.get("icc_profile"):
        try:
            return _of_profile(profile, image)
        except (OSError, ValueError, TypeError, struct.error):
            note("the colour profile is broken, and was ignored")
    if isinstance(stated := tags.get("nclx_profile"), Mapping):
        return of_numbers(stated.get("color_primaries", 0), stated.get("transfer_characteristics", 0))
    gamma, chromaticity = tags.get("gamma"), tags.get("chromaticity")
    # A PNG's text chunks land among the same keys.
    if "srgb" in tags or not isinstance(gamma, float) or gamma <= 0:
        return None
    if isinstance(chromaticity, tuple):
        return _calibrated(lambda signal: signal ** (1 / gamma), chromaticity)
    # Alone, a gamma near 2.2 stands for sRGB.
    return None if 0.95 < gamma * 2.2 < 1.05 else Calibrated(lambda signal: signal ** (1 / gamma), np.eye(3))


def of_numbers(primaries: int, transfer: int) -> ColorSpace | None:
    if transfer in HDR_TRANSFERS:
        return LikeVideo(_BT2020 if primaries == _UNSPECIFIED else primaries, transfer)
    if primaries in TO_BT709 and transfer not in CURVES:
        return LikeVideo(primaries, SRGB if transfer == _UNSPECIFIED else transfer)
    primaries = primaries if primaries in PRIMARIES else _BT709
    if primaries == _BT709 and transfer not in CURVES:
        return None
    return _calibrated(CURVES.get(transfer, tonemap.srgb_to_light), PRIMARIES[primaries])


def _calibrated(to_light: Curve, chromaticity: tuple[float, ...]) -> Calibrated | None:
    if len(chromaticity) != 8 or not (min(chromaticity) >= 0 and max(chromaticity) <= 1 and chromaticity[1]):
        return None
    try:
        matrix = np.linalg.solve(_to_cones(PRIMARIES[_BT709]), _to_cones(chromaticity))
    except np.linalg.LinAlgError:
        return None
    return Calibrated(to_light, matrix)


def _to_cones(chromaticity: tuple[float, ...]) -> Any:
    """From linear RGB to the eye's responses as shares of those to white: Bradford's adaptation."""
    x, y = np.reshape(chromaticity, (4, 2)).T
    cones = _BRADFORD @ np.stack([x, y, 1 - x - y])
    white, primaries = cones[:, 0], cones[:, 1:]
    return primaries * np.linalg.solve(primaries, white) / white[:, None]


def _of_profile(profile: bytes, image: Image.Image) -> ColorSpace | None:
    space = _parse_profile(profile)
    mode = _PROFILE_MODES[profile[16:20]]
    if space is None or (mode == "CMYK") != (image.mode == "CMYK") or image.mode == "LAB":
        return None
    return space if mode != "L" or _is_grey(image) else None


@lru_cache(maxsize=8)
def _parse_profile(profile: bytes) -> ColorSpace | None:
    from PIL import ImageCms

    mode = _PROFILE_MODES.get(profile[16:20])
    if mode is None:
        raise ValueError("the profile is not for RGB, grey or CMYK")
    count = min(int.from_bytes(profile[128:132]), _MAX_PROFILE_TAGS)
    for name, at, _ in struct.iter_unpack(">4sII", profile[132 : 132 + 12 * count]):
        # Beside this tag, a profile's curves are only a stand-in for programs that do not know it.
        if name == b"cicp" and mode == "RGB":
            primaries, transfer = profile[at + 8 : at + 10]
            if primaries in PRIMARIES and transfer in (SRGB, *HDR_TRANSFERS):
                return of_numbers(primaries, transfer)
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            # The table that would speed grey up is coarse in the shadows, and only 256 levels are converted.
            flags=ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE,
        )
    except ImageCms.PyCMSError as exc:
        raise ValueError(exc) from exc
    levels = np.array((0, 8, 24, 64, 128, 192, 255), np.uint8)
    sample = Image.fromarray(levels[np.indices((7, 7, 7)).T.reshape(1, -1, 3)]).convert(mode)
    change = np.asarray(transform.apply(sample), int) - np.asarray(sample.convert("RGB"))
    return None if np.abs(change).max() <= _SRGB_SLACK else Profile(transform)


def _is_grey(image: Image.Image) -> bool:
    """Pillow gives some grey files, such as those with 16 bits of alpha, as RGB."""
    if Image.getmodebase(image.mode) == "L":
        return True
    rgb = np.asarray(image.convert("RGB"))
    return bool((rgb[..., 1:] == rgb[..., :1]).all())


def _planes(image: Image.Image) -> Planes:
    return [np.asarray(band, np.uint16) * np.uint16(256) for band in image.convert("RGB").split()]
