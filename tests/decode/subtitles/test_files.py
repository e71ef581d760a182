"""SRT, WebVTT and ASS files, as people save them."""

import random
import re

import pytest

import framewire as fw
from tests.support.subtitles import CUES, ass, listed, srt, vtt

FORMATS = pytest.mark.parametrize("write", [srt, vtt, ass])


def read(text, **options):
    return fw.load_subtitles(text.encode(), **options)


def texts(text):
    return [cue.text for cue in read(text)]


SAVED = {
    "plain": str.encode,
    "marked": lambda text: text.encode("utf-8-sig"),
    "marked twice": lambda text: ("\ufeff" + text).encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "crcrlf": lambda text: text.replace("\n", "\r\r\n").encode(),
    "double-spaced": lambda text: text.replace("\n", "\n\n").encode(),
    "no blank lines": lambda text: text.replace("\n\n", "\n").encode(),
    "more blank lines": lambda text: ("\n\n" + text.replace("\n\n", "\n\n\n\n")).encode(),
    "spaces": lambda text: text.replace("\n", " \t\n  ").encode(),
    "no last line end": lambda text: text.strip().encode(),
    "padded": lambda text: text.encode() + b"\x1a\0\0\0",
    "twice over": lambda text: 2 * text.encode("utf-8-sig"),
}


@FORMATS
@pytest.mark.parametrize("way", SAVED)
def test_a_file_gives_the_same_however_it_was_saved(write, way):
    cues = fw.load_subtitles(SAVED[way](write()), strict=True)
    assert listed(cues) == CUES
    assert (cues.stream, cues.language) == (None, None)


@pytest.mark.parametrize(
    ("pattern", "typed"),
    [
        (r",(?=\d{3})", "."),
        (r",(?=\d{3})", ":"),
        (r"(?m)^\d\n", ""),
        (r"(?m)^\d$", "7"),
        (r"(?m)^(\d)\n", r"\1 "),
        (" --> ", "-->"),
        (" --> ", " -> "),
        (" --> ", " \u2014> "),
        (":", ": "),
        (":", "\uff1a"),
        ("00:00:", "00:"),
        ("00:00:0", "0:0:"),
        (r"(,\d+?)0+\b", r"\1"),
        (r"(--> .*)", r"\1  X1:10 X2:20 Y1:30 Y2:40"),
        (r"\A", "My film\nby somebody\n\n"),
    ],
)
def test_subrip_gives_the_same_however_it_was_typed(pattern, typed):
    assert listed(read(re.sub(pattern, typed, srt()), strict=True)) == CUES


@FORMATS
def test_cues_come_in_order_and_may_overlap(write):
    cues = [(3600.0, 3601.0, "late"), (1.0, 5.0, "long"), (2.0, 3.0, "within")]
    assert listed(read(write(cues))) == sorted(cues)


@FORMATS
def test_a_span_gives_the_cues_that_overlap_it_with_their_own_times(write):
    assert listed(read(write(), start=1.0, end=1.6)) == CUES[:2]
    assert listed(read(write(), start=1.25, end=3.0)) == CUES[1:2]
    assert read(write(), start=9) == []


@pytest.mark.parametrize("write", [srt, vtt])
@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ('<i>one</i> <B>two</B> <font color="#ff0" face="A B">three</font>', "one two three"),
        (r"{\an8}{\pos(1,2)}up", "up"),
        ("{y:i}old", "old"),
        (r"one\Ntwo\hthree<br/>four", "one\ntwo three\nfour"),
        ("<v.loud Ann Lee>Hi</v> <c.red.big>you</c> <lang en-GB>lot</lang>", "Hi you lot"),
        ("one<00:00:01.200><c> two</c><01:02.500> three", "one two three"),
        ("<ruby>漢<rt>かん</rt>字<rt>じ</rt></ruby>", "漢字"),
        ("<blink rate=2>on</blink>", "on"),
        ("&lt;i&gt; &amp;amp; &#233;&#xE9;&eacute;&nbsp;x&lrm;", "<i> &amp; ééé x"),
        ("\x1b[2Jred\x07\u202e", "red"),
    ],
)
def test_markup_is_dropped(write, marked, plain):
    assert texts(write([(1, 2, marked)])) == [plain]


@pytest.mark.parametrize("write", [srt, vtt])
@pytest.mark.parametrize(
    "text",
    [
        "a < b and c > d",
        "if a <b and c> d",
        "I <3 you",
        "<laughs>",
        "List<String> x",
        "{a, b} and {x}",
        "AT&T, R&D; a&notes; &copy",
        r"open C:\New\home",
        "42",
        "5 apples\n6",
        "10:30 -> 11:00",
        "go --> there",
        "from 00:00:01,000 to 00:00:02,000",
        "NOTE this",
    ],
)
def test_text_stays_text(write, text):
    cues = [(1, 2, text), (3, 4, "next"), (5, 6, text)]
    assert listed(read(write(cues), strict=True)) == cues


def test_a_very_long_line_keeps_every_letter():
    text = "слово " * 2000 + "字" * 5000
    assert "".join(texts(srt([(1, 2, text)]))[0].split()) == "".join(text.split())


def test_webvtt_drops_what_is_no_cue():
    cues = read(
        "WEBVTT - a title\nKind: captions\nLanguage: en-GB\n\nSTYLE\n::cue { color: red }\n\nREGION\nid:a\n\n"
        "NOTE\nof two\nlines\n\nintro\n00:01.000 --> 00:02.000 align:start line:0\none\n\nNOTE between\n\n"
        "empty\n00:02.000 --> 00:03.000\n\n2\n100:00:03.000 --> 100:00:04.000\ntwo\n\nstray\n\nNOTE last",
        strict=True,
    )
    assert listed(cues) == [(1, 2, "one"), (360_003, 360_004, "two\nstray")]
    assert cues.language == "en-GB"
    assert read("WEBVTT") == []


def test_a_language_is_wrong_only_where_the_file_states_another():
    stated = vtt().replace("\n", "\nLanguage: de\n", 1)
    assert listed(read(srt(), language="fr")) == listed(read(stated, language="ger")) == CUES
    with pytest.raises(fw.InvalidRequest, match=r"no 'fr' subtitles.*it is in 'de'"):
        read(stated, language="fr")


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        (r"{\i1}one,{\i0} two{a comment}\Nthree\nfour\hfive", ["one, two\nthree four five"]),
        (r"{\k20}ka{\k30}ra{\t(0,9,\fs9)}oke", ["karaoke"]),
        (r"{\p1}m 0 0 l 9 9{\p0}sign{\pos(1,2)\pbo2}post", ["signpost"]),
        (r"{\an7\p2}m 0 0 l 9 9", []),
        (r"a <i> b &amp; \{c\} {open", ["a <i> b &amp; {c} {open"]),
    ],
)
def test_ass_drops_overrides_and_drawings(marked, plain):
    assert texts(ass([(1, 2, marked)])) == plain


def test_ass_follows_its_own_format_and_shows_no_comment():
    script = (
        "; by somebody\n[Script Info]\n[V4 Styles]\nFormat: Name, Fontname\nStyle: A,B\n[Events]\n"
        "Format: Marked, Start, End, Style, Text\nComment: Marked=0,0:00:01.00,0:00:02.00,A,hidden\n"
        "Dialogue: Marked=0,0:00:01.00,0:00:01.00,A,switched off\n"
        "Dialogue: Marked=0,0:00:01.500,0:00:02.250,A,a, b\n[Fonts]\nfontname: x\n!!!!"
    )
    assert listed(read(script, strict=True)) == [(1.5, 2.25, "a, b")]


def test_layers_and_steps_are_one_cue_but_words_said_twice_are_two():
    layers = [(1, 2, r"{\bord4}Exit"), (1, 2, r"{\bord0}Exit")]
    steps = [(2 + n / 25, 2 + (n + 1) / 25, rf"{{\pos({n},0)}}Shop") for n in range(25)]
    twice = [(4, 5, "No."), (5, 6, "No.")]
    assert listed(read(ass(layers + steps + twice))) == [(1, 2, "Exit"), (2, 3, "Shop"), *twice]


@pytest.mark.parametrize("write", [srt, vtt])
@pytest.mark.parametrize("lines", [["so today", "we test"], ["one", "[Music]", "[Music]", "42", "the end"]])
def test_rolling_captions_give_each_line_once(write, lines):
    rolling = []
    for n, (before, line) in enumerate(zip([" ", *lines], lines, strict=False)):
        timed = line.replace(" ", "<00:00:01.000><c> ") + "</c>" * line.count(" ")
        rolling += [(2 * n, 2 * n + 1.99, f"{before}\n{timed}"), (2 * n + 1.99, 2 * n + 2, f"{line}\n ")]
    cues = read(write(rolling))
    assert listed(cues) == [(2 * n, 2 * n + 2, line) for n, line in enumerate(lines)]
    assert "roll" in cues.report.repairs[0]
    assert listed(read(write(rolling), start=2.5, end=3)) == [(2, 4, lines[1])]


def test_a_line_that_happens_to_repeat_is_kept():
    cues = [(0, 1, "Are you sure?\nYes."), (1, 2, "Yes.\nThen go."), (2, 3, "Bye.")]
    assert listed(read(srt(cues))) == cues


@pytest.mark.parametrize(
    ("write", "sound", "broken"),
    [
        (srt, "00:00:02,500", "00:00:0x,500"),
        (srt, "00:00:01,500 -->", "-->"),
        (srt, " --> 00:00:02,500", ""),
        (srt, "00:00:01,500 --> 00:00:02,500\n", ""),
        (vtt, "00:00:02.500", "later"),
        (vtt, "--> 00:00:02.500", "00:00:02.500"),
        (ass, "0:00:02.50", "later"),
        (ass, "Default,,0,0,0,,Caf", "Caf"),
    ],
)
def test_a_lost_cue_is_reported_and_costs_no_other(write, sound, broken):
    text = write().replace(sound, broken)
    cues = read(text)
    assert listed(cues) == CUES[::2]
    assert [(it.start, it.end) for it in cues.report.damage] == [(1.25, 3.0)]
    assert listed(read(text, end=1, strict=True)) == CUES[:1]
    with pytest.raises(fw.InvalidMedia, match="a cue was left out"):
        read(text, strict=True)


def test_a_file_that_is_cut_within_its_times_says_so():
    cues = read(srt().partition("--> 00:00:03")[0])
    assert listed(cues) == CUES[:2]
    assert [(it.start, it.end) for it in cues.report.damage] == [(2.5, None)]


def test_odd_times_are_mended():
    cues = read(
        "-00:00:03,000 --> -00:00:02,000\nbefore\n\n-00:00:01,000 --> 00:00:00,1000\nat zero\n\n"
        "00:00:03,000 --> 00:00:02,000\nbackwards\n\n00:00:05,000 --> 00:00:05,000\ninstant\n"
    )
    assert listed(cues) == [(0, 1, "at zero"), (3, 5, "backwards"), (5, 5, "instant")]
    assert "ends before its start" in cues.report.repairs[0]


LEGACY = {
    "cp1251": "Привет, как дела?",
    "koi8_r": "Привет, как дела?",
    "gbk": "你好，世界。",  # noqa: RUF001
    "big5": "我們走吧",
    "shift_jis": "こんにちは",
    "euc_kr": "안녕하세요",
    "cp1253": "Καλημέρα σας",
    "cp1255": "שלום עולם",
    "cp1256": "مرحبا بالعالم",
    "utf-16-le": "Привет",
    "utf-32": "Привет",
    "cp874": "สวัสดีครับ",
}


@pytest.mark.parametrize("encoding", LEGACY)
def test_a_code_page_that_cannot_be_told_is_asked_for(encoding):
    text = srt([(1, 2, LEGACY[encoding])])
    with pytest.raises(fw.InvalidMedia, match=r"not UTF-8.*Give its encoding"):
        fw.load_subtitles(text.encode(encoding))
    for data in (text.encode(encoding), text.encode(), text.encode("utf-16")):
        assert fw.load_subtitles(data, encoding=encoding)[0].text == LEGACY[encoding]


@pytest.mark.parametrize(
    "text",
    [
        "Où est ma sœur ? Elle est déjà partie, juste avant Noël.",
        "¿Qué pasó, señor? ¡Él está aquí!",
        "Größe, Übermaß, „schön“ für 5 €",
        "Informações: não, você é avô",
        "Það er þægilegt",
        "A naïve café señor",
    ],
)
def test_windows_1252_is_read_and_noted(text):
    cues = fw.load_subtitles(srt([(1, 2, text)]).encode("cp1252"))
    assert cues[0].text == text
    assert "Windows-1252" in cues.report.fallback


def test_a_code_page_that_passes_for_windows_1252_is_noted_and_can_be_given():
    text = "Çocuğu dışarı çıkardığım için üzgünüm."  # noqa: RUF001
    data = srt([(1, 2, text)]).encode("cp1254")
    assert "give its encoding" in fw.load_subtitles(data).report.fallback
    assert fw.load_subtitles(data, encoding="cp1254")[0].text == text


@pytest.mark.parametrize("spoilt", ["café".encode("cp1252"), "да".encode()[:-1]])
@pytest.mark.parametrize("first", ["Привет, мир", "un café"])
def test_stray_bytes_in_utf_8_spoil_only_their_cue(first, spoilt):
    cues = fw.load_subtitles(
        srt([(1, 2, first), (3, 4, "")]).rstrip().encode() + b"\n" + spoilt, encoding="utf-8"
    )
    assert cues[0].text == first
    assert [(it.start, it.end) for it in cues.report.damage] == [(3, 4)]


@pytest.mark.slow
@FORMATS
def test_long_runs_of_any_sign_take_no_longer_than_their_length(write):
    # Quadratic work on any of these would take minutes.
    runs = [
        *"\n <{&1\\",
        "<v ",
        "<font a",
        "{\\a",
        "\n\n1",
        "-->",
        "1:",
        "<rt>",
        "\nNOTE",
        "\nFormat:",
        "<c.",
    ]
    for run in runs:
        text = write([(1, 2, "a@b"), (3, 4, "last")]).replace("@", run * (150_000 // len(run)))
        assert read(text, limits=fw.Limits(deadline_seconds=10))[-1].text == "last"


@pytest.mark.slow
def test_the_amount_is_bounded():
    with pytest.raises(fw.LimitExceeded, match="500,000 cues"):
        read(ass() + "Dialogue:\n" * 500_000)
    with pytest.raises(fw.LimitExceeded, match="33,554,432 bytes"):
        fw.load_subtitles(srt().encode().ljust(33 << 20))
    with pytest.raises(fw.LimitExceeded, match="bytes in one cue"):
        read(srt([(1, 2, "a " * (1 << 20))]))
    with pytest.raises(fw.LimitExceeded, match="max_output_bytes"):
        read(srt(), limits=fw.Limits(max_output_bytes=10))
    assert len(read(srt() + "9\nno times\n\n" * 1000).report.damage) == 100


@FORMATS
def test_a_mangled_file_gives_sound_cues_or_a_typed_error(write):
    chance, read_count = random.Random(5), 0
    for _ in range(200):
        data = bytearray(write().encode())
        for _ in range(chance.randint(1, 5)):
            at = chance.randrange(len(data))
            data[at : at + chance.randint(0, 4)] = chance.choice(
                [b"", b"\n", b"-", b"9" * 30, b"\xe9", b"\0"]
            )
        try:
            cues = fw.load_subtitles(data)
        except fw.InvalidMedia:
            continue
        read_count += 1
        assert all(0 <= cue.start <= cue.end and cue.text for cue in cues)
        assert cues == sorted(cues, key=lambda cue: cue.start)
    assert read_count > 100
