import io
import zipfile

import openpyxl
import pytest

import framewire as fw
from tests.understand.workbooks import workbook

FIRST, SECOND = "Click cell B2", 'Введите "2**8", then stop'
TABLE = [["Step", "Description", "Points"], [1, FIRST, 5], [2, SECOND, 3]]


def steps_in(content):
    return [(step.step, step.description) for step in fw.parse_rubric(content)]


@pytest.mark.parametrize(
    "sheets",
    [
        {"Sheet": TABLE},
        {
            "Sheet": [
                ["Quiz 3"],
                [None, "Name:"],
                [],
                *([None, *row] for row in TABLE),
                [None, "Total", None, 8],
            ]
        },
        {"Sheet": [TABLE[0], ["Part A"], TABLE[1], ["Part B"], TABLE[2]]},
        {"Sheet": [["Nr.", "Aufgabe", "Punkte"], [1.0, FIRST, 5], [2.0, SECOND, 3]]},
        {"Sheet": [[FIRST], [], [SECOND]]},
        {"Sheet": [["Quiz"], [f"1. {FIRST}"], [f"2. {SECOND.replace(' then', chr(10) + 'then')}"]]},
        {"Cover": [["Spring term"]], "Steps": TABLE, "Empty": []},
        {"_Old": [TABLE[0], [1, "Other", 1]], "Steps": TABLE},
    ],
)
def test_a_sheet_as_teachers_lay_it_out(sheets):
    assert steps_in(workbook(**sheets)) == [(1, FIRST), (2, SECOND)]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"A": TABLE, "B": TABLE}, "'A' and 'B' could both"),
        ({"A": [*TABLE, [3, None, 1]]}, "in row 4, has no text"),
        ({"A": [*TABLE, [3, "#NAME?", 1]]}, "in row 4, has no text"),
        ({"A": [["Ann", "Open it"]]}, "Row 1 .* which column"),
        ({"A": []}, "no steps"),
    ],
)
def test_doubt_names_the_sheet_or_row(sheets, message):
    with pytest.raises(fw.InvalidRequest, match=message):
        fw.parse_rubric(workbook(**sheets))


def test_a_small_file_cannot_ask_for_much_work():
    book, far, packed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active["XFD1048576"] = "Save"
    book.save(far)
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(10 << 20))
    for file in (far, packed):
        with pytest.raises(fw.LimitExceeded):
            fw.parse_rubric(file.getvalue())


def test_a_formula_with_no_saved_value_is_reported():
    [warning] = fw.parse_rubric(workbook(Sheet=[[FIRST], ['="Type " & 12']])).warnings
    assert "formulas with no saved value" in warning


def test_a_sheet_is_read_as_it_is_shown_and_the_rest_is_reported():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["No", "Activity", "Value"], [1.9, "Open the file"], [2, "Undo"], [1.1, "Type", 1250, "B2"]]:
        book.active.append(row)
    book.active["A4"].number_format = "0.00"
    book.active.row_dimensions[3].hidden = True
    book.create_sheet("Old").sheet_state = "hidden"
    book.save(file)
    assert steps_in(file.getvalue()) == [("1.9", "Open the file"), ("1.10", "Type")]
    assert fw.parse_rubric(file.getvalue()).warnings == [
        'These parts of the rubric were not graded: column Value ("1250"), column 4 ("B2"), '
        'hidden sheet ("Old"), hidden row 3 ("2 Undo").'
    ]
