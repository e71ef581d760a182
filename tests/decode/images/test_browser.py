"""Generated images and animations of every kind, against what Chromium draws."""

import io
import itertools

import numpy as np
import pytest
from PIL import Image

import framewire as fw
from tests.support import pictures
from tests.support.browser import chromium, draw_images
from tests.support.pictures import blocks, chromaticities, chunk, cicp, gamma, iccp, png, saved

pytestmark = pytest.mark.extras


def translucent(seed=0):
    """Chromium is off by several levels at other alphas of an AVIF."""
    return np.dstack((blocks(seed=seed), np.array([0, 128, 255, 255], np.uint8)[blocks(1, 2, seed)]))


RGB, RGBA, GREY = blocks(), translucent(), blocks(1)
ADOBE, LINEAR = pictures.rgb_profile(), pictures.grey_profile(1)
ADOBE_XY = (0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
SRGB = chunk(b"sRGB", b"\0")
PALETTE = chunk(b"PLTE", np.random.default_rng(2).bytes(768))
EXACT = {
    "JPEG": {"subsampling": 0},
    "PNG": {},
    "WEBP": {"lossless": True},
    # Chromium's ImageDecoder draws full-range YUV as if it were limited.
    "AVIF": {"subsampling": "4:4:4", "speed": 10, "quality": 100, "range": "limited"},
}
# Channels and bits of each of PNG's colour types. 0 channels stand for a palette.
PNG_TYPES = [
    (1, 1),
    (1, 2),
    (1, 4),
    (0, 1),
    (0, 2),
    (0, 4),
    (0, 8),
    *itertools.product((1, 2, 3, 4), (8, 16)),
]


def profiles():
    for format, options in EXACT.items():
        yield format, saved(RGB, format, icc_profile=ADOBE, **options)
        # Chromium refuses an AVIF for these.
        if format != "AVIF":
            yield f"{format}, broken", saved(RGB, format, icc_profile=ADOBE[:200], **options)
            yield f"{format}, a grey one on RGB", saved(RGB, format, icc_profile=LINEAR, **options)
        if format != "JPEG":
            yield f"{format}, alpha", saved(RGBA, format, icc_profile=ADOBE, **options)
    for format in ("JPEG", "PNG"):
        yield f"{format}, grey", saved(GREY[..., 0], format, icc_profile=LINEAR)
        yield (
            f"{format}, an RGB one on grey",
            saved(GREY[..., 0], format, icc_profile=pictures.rgb_profile(1)),
        )
    # No black ink: Chromium folds that into the others before it applies the profile.
    inks = Image.fromarray(RGB).convert("CMYK")
    yield "CMYK", saved(inks, "JPEG", icc_profile=pictures.cmyk_profile())
    yield "an RGB one on CMYK", saved(inks, "JPEG", icc_profile=ADOBE)
    yield "palette", png(GREY, iccp(ADOBE), PALETTE)
    yield "grey with alpha", png(blocks(2, 16), iccp(pictures.grey_profile(1.8)), bits=16)
    yield "cicp within", png(RGB, iccp(pictures.rgb_profile(cicp=(12, 13, 0, 1))))
    yield "BMP", pictures.bmp_with_profile(RGB, ADOBE)


def colour_tags():
    wide, warm = chromaticities(*ADOBE_XY), chromaticities(0.3457, 0.3585, *ADOBE_XY[2:])
    choices = {"cICP": cicp(12, 13), "iCCP": iccp(pictures.rgb_profile(1.8)), "sRGB": SRGB}
    choices |= {"gAMA": gamma(0.7), "cHRM": wide}
    for count in range(1, 6):
        for names in itertools.combinations(choices, count):
            yield " ".join(names), png(RGB, *map(choices.get, names))
    for value in (0, 0.43, 0.44, 0.45455, 0.48, 1):
        yield f"gamma {value}", png(RGB, gamma(value))
    yield "another white", png(RGB, gamma(0.45455), warm)
    yield "no primaries", png(RGB, gamma(1), chromaticities(*[0] * 8))
    yield "gamma after the pixels", png(RGB, after=gamma(1))
    yield "gamma as text", png(RGB, chunk(b"tEXt", b"gamma\x001.0"), chunk(b"tEXt", b"transparency\0none"))
    yield "gamma behind a broken profile", png(RGB, iccp(b"x" * 200), gamma(1))
    yield "narrow cICP", png(RGB, cicp(12, 13, full=0))
    yield "unspecified cICP", png(RGB, cicp(2, 2), iccp(ADOBE))
    yield "16 bits, linear", png(blocks(3, 16) | 0x1000, gamma(1), bits=16)
    plain = saved(RGB, "AVIF", **EXACT["AVIF"])
    for numbers in [
        (1, 1),
        (1, 4),
        (1, 5),
        (1, 7),
        (1, 8),
        (1, 17),
        (5, 13),
        (9, 13),
        (11, 13),
        (12, 13),
        (12, 2),
    ]:
        yield f"PNG {numbers}", png(RGB, cicp(*numbers))
        yield f"AVIF {numbers}", pictures.with_nclx(plain, *numbers)


def png_samples(channels, bits, seed=0):
    """Samples, and the chunks that make some of them transparent."""
    values = blocks(channels or 1, bits, seed)
    if not channels:
        return values, [
            chunk(b"PLTE", PALETTE[8 : 8 + (3 << bits)]),
            chunk(b"tRNS", (b"\0\x80\xff\x20" * 32)[: 1 << bits]),
        ]
    if channels in (2, 4):
        return values, []
    key = values[0, 0]
    # Beside the transparent colour, one that differs only in its last bit.
    values[8:16, :8] = key ^ 1
    return values, [chunk(b"tRNS", key.astype(">u2").tobytes())]


def transparency():
    for channels, bits in PNG_TYPES:
        values, chunks = png_samples(channels, bits)
        yield f"{channels} channels of {bits} bits", png(values, *chunks, bits=bits)
    yield "BMP 4444", pictures.bmp_with_masks(blocks(1, 16)[..., 0], (0xF00, 0xF0, 0xF, 0xF000))
    yield "GIF within its screen", pictures.gif((40, 48), [(GREY[..., 0] // 2, 4, 8, 0, None)])


def flaws():
    whole, text = png(RGB), chunk(b"tEXt", b"Comment\0hello")
    for cut in (1, 4, 8, 12):
        yield f"PNG less {cut} bytes", whole[:-cut]
    yield "wrong CRC in text", png(RGB, text[:-1] + b"?", iccp(ADOBE))
    yield "wrong CRC in gamma", png(RGB, gamma(1)[:-1] + b"?")
    yield "cut in the text", png(RGB, after=text)[:-20]
    yield "short pHYs", png(RGB, chunk(b"pHYs", b"\0"))
    yield "unknown compression of text", png(RGB, chunk(b"zTXt", b"a\0\7b"))
    yield "much text", png(RGB, chunk(b"zTXt", iccp(bytes(2 << 20))[8:-4]))
    yield "wrong Adler-32", whole[:33] + chunk(b"IDAT", whole[41:-20] + bytes(4)) + chunk(b"IEND")
    yield "PNG, broken EXIF", png(RGB, chunk(b"eXIf", b"MM\0*\xff\xff"))
    photo, turned = saved(RGB, "JPEG", icc_profile=ADOBE, subsampling=0), Image.Exif()
    turned[0x0112] = 6
    exif = b"\xff\xe1" + (len(turned.tobytes()) + 2).to_bytes(2) + turned.tobytes()
    yield "JPEG, short Adobe", photo[:2] + b"\xff\xee\0\7Adobe" + exif + photo[2:]
    yield "JPEG, short JFIF", photo[:2] + b"\xff\xe0\0\7JFIF\0" + photo[2:]
    yield "JPEG, broken EXIF", saved(RGB, "JPEG", exif=b"Exif\0\0MM\0*\xff\xff", subsampling=0)
    yield "JPEG, turned by XMP", saved(RGB, "JPEG", xmp=b'<a tiff:Orientation="3"/>', subsampling=0)
    yield "JPEG, more bytes", photo + b"more"
    yield "GIF without trailer", saved(RGB, "GIF")[:-1]
    yield "WebP, broken EXIF", saved(RGB, "WEBP", exif=b"MM\0*\xff\xff", lossless=True)
    yield "AVIF, more bytes", saved(RGB, "AVIF", **EXACT["AVIF"]) + b"more"
    turned[0x010F] = "maker"
    yield "AVIF, broken EXIF", saved(RGB, "AVIF", exif=turned, **EXACT["AVIF"]).replace(b"MM\0*", b"none")


def animations():
    places = [(32, 0, 0), (16, 8, 8), (16, 0, 16), (32, 0, 0), (24, 8, 0), (8, 0, 0)]
    for seed, (channels, bits) in enumerate(PNG_TYPES * 2):
        random, frames = np.random.default_rng(seed), []
        for number, (side, x, y) in enumerate(places):
            values = png_samples(channels, bits, seed + number)[0]
            values[:8, :8] = png_samples(channels, bits, seed)[0][0, 0]
            frames.append((values[:side, :side], x, y, random.integers(3), random.integers(2)))
        chunks = png_samples(channels, bits, seed)[1][: None if seed < len(PNG_TYPES) else -1]
        default = blocks(channels or 1, bits, 99) if seed % 2 else None
        yield f"APNG {seed}", pictures.apng(frames[seed % 2 :], *chunks, bits=bits, default=default), "png"
    frames = [(blocks(seed=seed), 0, 0, 0, 0) for seed in range(3)]
    yield "APNG with a profile", pictures.apng(frames, iccp(ADOBE)), "png"
    yield "APNG with gamma", pictures.apng(frames, gamma(1), default=RGB[::-1]), "png"
    for seed in range(24):
        random = np.random.default_rng(seed)
        frames = [
            (
                blocks(1, 2, seed + side + x)[:side, :side, 0],
                x,
                y,
                random.integers(4),
                random.choice([None, 1]),
            )
            for side, x, y in places[seed % 2 :]
        ]
        yield f"GIF {seed}", pictures.gif((32, 32), frames), "gif"
    yield (
        "GIF past its screen",
        pictures.gif((32, 32), [(GREY[..., 0] // 2, x, x, 1, None) for x in (0, 8)]),
        "gif",
    )
    first, *rest = (Image.fromarray(translucent(seed)) for seed in range(3))
    for format, profile in itertools.product(("WEBP", "AVIF"), (b"", ADOBE)):
        data = saved(
            first,
            format,
            save_all=True,
            append_images=rest,
            icc_profile=profile,
            duration=100,
            **EXACT[format],
        )
        yield f"{format}, profile of {len(profile)} bytes", data, format.lower()


STILLS = {
    f"{kind.__name__}: {name}": data
    for kind in (profiles, colour_tags, transparency, flaws)
    for name, data in kind()
}
ANIMATIONS = {name: (data, f"image/{type}") for name, data, type in animations()}


@pytest.fixture(scope="module")
def drawn():
    files = {name: (data, None) for name, data in STILLS.items()} | ANIMATIONS
    with chromium() as browser:
        return dict(zip(files, draw_images(browser, files.values()), strict=True))


def is_alike(ours, theirs):
    """Near black, a channel that a wide gamut has almost emptied magnifies any rounding."""
    if np.shape(ours) != np.shape(theirs):
        return False
    difference = np.abs(np.asarray(ours, int) - theirs)
    return difference.mean() < 1 and (difference <= np.where(np.asarray(theirs) < 48, 8, 3)).all()


@pytest.mark.filterwarnings("ignore:.*EXIF")
def test_stills(drawn):
    wrong = []
    for name, data in STILLS.items():
        image = fw.load_image(data)
        ways = [image, fw.load(data), *fw.load_video(data).frames, fw.load_image(image)]
        if not name.startswith("flaws") and "4444" not in name:
            ways.append(fw.load_image(Image.open(io.BytesIO(data))))
        info = fw.probe(data)
        if not all(is_alike([way], drawn[name]) for way in ways) or (info.width, info.height) != image.size:
            wrong.append(name)
    assert wrong == []


def test_animations(drawn):
    wrong = []
    for name, (data, _) in ANIMATIONS.items():
        clip, theirs = fw.load(data, strict=True), drawn[name]
        singles = [fw.load_video(data, indices=[number]).frames[0] for number in clip.indices]
        if not (
            is_alike(clip.frames, theirs)
            and is_alike(singles, theirs)
            and is_alike(fw.load_image(data), theirs[0])
        ):
            wrong.append(name)
        assert clip.timestamps == pytest.approx(np.arange(len(clip)) / 10), name
    assert wrong == []
