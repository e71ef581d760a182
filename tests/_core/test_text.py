"""Short files are where detectors go wrong, so each is read both as a rubric and as a list."""

import subprocess
import sys
import tracemalloc

import pytest

import framewire as fw
from framewire._core.text import encoding_of, open_unicode
from framewire.batch.lists import read_list

WESTERN = [
    "é",
    "Café",
    "Click SaveCafé",
    "Cliquez sur « Créer », à côté",
    "Öffnen Sie das Menü, Größe ändern",
    "¿Dónde está el año? ¡Sí!",
    "Åbn blåbærgrød på øen",
    "Þór ætti",
    "“Save” \u2013 it\u2019s €5…",
    "™",
    "°C ±2 µm ½",
    "ÉÉÉ ÀÈ",
    "Set charset=windows-1252 for é",
]
OTHERS = ["保", "点击保存按钮", "Я", "Нажмите кнопку", "😀", "✅ 🎉🎉"]
UNICODE = [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]


@pytest.mark.parametrize(("mark", "encoding"), UNICODE)
@pytest.mark.parametrize("text", WESTERN + OTHERS)
def test_unicode_is_read_as_it_was_written(tmp_path, text, mark, encoding):
    data = f"{mark}{text}".encode(encoding)
    (tmp_path / "l.txt").write_bytes(data)
    assert [step.description for step in fw.parse_rubric(data)] == [text]
    with open_unicode(tmp_path / "l.txt") as file:
        assert file.read() == text


@pytest.mark.parametrize("text", WESTERN)
def test_windows_1252_is_read_in_a_rubric_and_refused_in_a_list(tmp_path, text):
    data = text.encode("cp1252")
    (tmp_path / "l.txt").write_bytes(data)
    assert [step.description for step in fw.parse_rubric(data)] == [text]
    with pytest.raises(fw.InvalidRequest, match="not UTF-8 or UTF-16"):
        list(read_list(tmp_path / "l.txt", None))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_end_of_a_long_text_decides(encoding):
    data = ("Click Save\n" * 5000 + "é").encode(encoding)
    assert data.decode(encoding_of(data)).endswith("\né")


@pytest.mark.parametrize(
    "data", ["、保存".encode("shift-jis"), "Save".encode("utf-16-le"), "Save".encode("utf-16")[:-1]]
)
def test_a_rubric_in_no_known_encoding_is_refused_with_the_cause(data):
    with pytest.raises(fw.InvalidRequest, match="not plain text in UTF-8, UTF-16 or Windows-1252"):
        fw.parse_rubric(data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_million_lines_are_not_held_in_memory(tmp_path, encoding):
    (tmp_path / "l.csv").write_text("url\n" + "s3://bucket/é.mp4\n" * 1_000_000, encoding)
    encoding_of(b"Import the library first.")
    tracemalloc.start()
    try:
        assert next(read_list(tmp_path / "l.csv", None)).source == "s3://bucket/é.mp4"
        with open_unicode(tmp_path / "l.csv") as file:
            assert sum(1 for _ in file) == 1_000_001
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_the_detector_is_imported_only_to_read_bytes():
    code = (
        "import sys, framewire as fw; fw.parse_rubric('Save'); sys.exit('charset_normalizer' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
