"""What a packet's first bytes say of its frame, where a container's flags may not."""

from collections.abc import Callable


def _is_invisible_vp8(data: memoryview) -> bool:
    return not data[0] & 0x10


def _is_invisible_vp9(data: memoryview) -> bool:
    first = data[0]
    # A superframe ends with a frame that is shown.
    return first >> 6 == 2 and not first << (first & 0x30 == 0x30) & 0b1010 and data[-1] & 0xE0 != 0xC0


def _is_key_vp8(data: memoryview) -> bool:
    return not data[0] & 1


def _is_key_vp9(data: memoryview) -> bool:
    return not data[0] << (data[0] & 0x30 == 0x30) & 0b1100


def _is_idr(data: memoryview) -> bool:
    """For units that have four bytes of length."""
    at = 4
    while at < len(data) and not 1 <= data[at] & 0x1F <= 5:
        at += 4 + int.from_bytes(data[at - 4 : at])
    return at < len(data) and data[at] & 0x1F == 5


Test = Callable[[memoryview], bool]
# Whether a packet only updates reference pictures.
IS_INVISIBLE: dict[str, Test] = {"vp8": _is_invisible_vp8, "vp9": _is_invisible_vp9}
# Whether a packet is a keyframe beyond doubt.
IS_SURE_KEY: dict[str, Test] = {"vp8": _is_key_vp8, "vp9": _is_key_vp9, "h264": _is_idr}
