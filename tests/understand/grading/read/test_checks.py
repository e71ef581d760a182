"""The real OCR engine on a drawn form. benchmarks/grading has real programs."""

import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import framewire as fw
from framewire.understand.backends.base import Capacity
from tests.support.needs import need_module
from tests.support.upstream import ScriptedBackend
from tests.understand.screens import write_video

FONT = ImageFont.load_default(16)
EXPECTED = {
    'Type "Lovelace" as the Surname': True,
    "1250 eingeben": True,
    "Type 1520": False,
    "Saisissez « Marseille »": False,
    "Type Lovelace in the Surname field": True,
    # In another field, and another value in this one.
    'Type "Lovelace" as the Town': False,
    "Type 52 as the Amount": False,
    # One misread character apart, and a description of what to type.
    'Type "Lovelate" as the Surname': None,
    "Type something in the Surname field": None,
    # In no field that is known, erased again, and shown by the program.
    "Type 1250 in column C": None,
    'Type "Lovelace" in the Surname field twice': None,
    'Type "Lovelace" in the old Surname field': None,
    "Type -1250": None,
    'Type "Oxford"': None,
    'Type "Continue"': None,
    # Too short to miss, in letters that cannot be read, and no matter of typing.
    "Type 77": None,
    "Введите «Москва»": None,
    'Delete "Lovelace"': None,
}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    fields, frames = {"Surname": "", "Amount": "", "Town": "", "": ""}, []

    def show(label, text, count):
        fields[label] = text
        image = Image.new("RGB", (480, 270), "white")
        for row, (name, content) in enumerate(fields.items()):
            ImageDraw.Draw(image).text((30, 30 + 55 * row), name, "black", FONT)
            ImageDraw.Draw(image).text((160, 30 + 55 * row), content, "black", FONT)
        frames.extend([np.asarray(image)] * count)

    show("", "", 15)
    for label, text in [("Surname", "Lovelace"), ("Amount", "1250"), ("Town", "Oxford")]:
        for length in range(1, len(text) + 1):
            show(label, text[:length], 1 if length < len(text) else 15)
    show("Town", "", 15)
    show("", "Continue", 15)
    return write_video(tmp_path_factory.mktemp("reading") / "form.mp4", frames)


def test_only_what_exact_values_prove_is_decided(video):
    need_module("rapidocr")
    grades = fw.grade(video, list(EXPECTED), method="read")
    assert {step.description: step.completed for step in grades.steps} == EXPECTED
    assert 2.2 <= grades.steps[0].timestamp < 3.7
    assert (grades.method, grades.model, len(grades.warnings)) == ("read", "PP-OCRv6", 1)


def test_a_field_has_the_nearest_label_and_must_hold_the_value_alone(tmp_path):
    need_module("rapidocr")

    def row(text):
        image = Image.new("RGB", (640, 120), "white")
        for left, words in [(20, "City"), (240, "Status"), (380, text)]:
            ImageDraw.Draw(image).text((left, 50), words, "black", FONT)
        return np.asarray(image)

    typed = "Not approved"
    frames = [row("")] * 10 + [row(typed[:n]) for n in range(1, len(typed))] + [row(typed)] * 10
    steps = [f'Type "{typed}" as the Status', f'Type "{typed}" as the City', 'Type "approved" as the Status']
    grades = fw.grade(write_video(tmp_path / "row.mp4", frames), steps, method="read")
    assert [step.completed for step in grades.steps] == [True, None, None]


def test_a_value_is_not_missing_from_a_recording_that_was_not_all_read(video):
    need_module("rapidocr")
    assert fw.grade(video, ["Type 1520"], method="read", max_changes=1).steps[0].completed is None


def test_a_small_model_without_ocr_still_gets_a_result(video, monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    grades = fw.grade(video, ["Type 1250"], backend=ScriptedBackend(capacity=Capacity(is_small=True)))
    assert [step.completed for step in grades.steps] == [None]
    assert "needs a larger" in grades.warnings[0]
    assert 'pip install ".[ocr]"' in grades.warnings[1]
