"""A step's text is never altered or dropped, and doubt is an error that names the line."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import framewire as fw

FORM = ["Open the form", "Fill in the name, description, and date", "Press Enter", "Click Save, then Close"]


def texts(content, name=""):
    return [step.description for step in fw.parse_rubric(content, name=name)]


@pytest.mark.parametrize("name", ["", "r.txt", "r.csv"])
@pytest.mark.parametrize("marker", ["{}. ", "Step {}: ", "- ", ""])
def test_a_list_is_never_taken_for_a_table(marker, name):
    assert texts("\n".join(marker.format(n) + step for n, step in enumerate(FORM, 1)), name) == FORM


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        ("1. Type 2**8", "", ["Type 2**8"]),
        ('**1.** Type "**bold**"\n**2. Save**', "r.md", ['Type "**bold**"', "Save"]),
        ("#ff0000 is the colour\n# A comment\nSave", "", ["#ff0000 is the colour", "Save"]),
        ("1. Open it and\n   enter this:\n   hello\n2. Save", "", ["Open it and enter this: hello", "Save"]),
        ("1. Type this:\n```\nx = 1\n```\n2. Save", "", ["Type this: x = 1", "Save"]),
        ("1. Type\n3.5 in the box\n2. Save", "", ["Type 3.5 in the box", "Save"]),
        ("1. Open\n\n   the file\n2. Save", "", ["Open the file", "Save"]),
        ("3.5 is typed\n2.5 is shown", "", ["3.5 is typed", "2.5 is shown"]),
        ("Name, Date\n1. Open, then click\n2. Save, now", "", ["Open, then click", "Save, now"]),
        ("Name:\tDate:\n1.\tOpen\n2.\tSave", "", ["Open", "Save"]),
        ("Type this\nName, Age\nSave, quit", "", ["Type this", "Name, Age", "Save, quit"]),
        ("- Open\n- Enter\n  1. Five\n  2. Six", "", ["Open", "Enter 1. Five 2. Six"]),
        ("## Step 1: Open\nUse the menu.\n## Step 2: Save", "r.md", ["Open Use the menu.", "Save"]),
        ("Part A\n1. Open\nPart B\n\u200b2. Save\x0b3. Quit\nTotal: 3 points", "", ["Open", "Save", "Quit"]),
        ("Nr;Name;Beschreibung\n1;Start;Öffnen", "r.csv", ["Öffnen"]),
        ("| # | What to do | Points |\n|---|---|---|\n| 1 | Open it | 2 |", "r.md", ["Open it"]),
        ("N°\tÀ faire\tPoints\n1\tOuvrir\t2", "", ["Ouvrir"]),
        ("Task,Description\nOpen,\nSave,Use Ctrl+S", "r.csv", ["Open", "Use Ctrl+S"]),
        ("Points,Step\n2,Open\n3,Save", "r.csv", ["Open", "Save"]),
        ("1. Type this:\n# Budget\u20282. Save", "", ["Type this: # Budget", "Save"]),
        ("[ ] Open\n[x] Save", "", ["Open", "Save"]),
        ("1\u3001打开\n2\u3001保存", "", ["打开", "保存"]),
        ("Part A\n1. Open\n\nPart B\n1. Save", "", ["Open", "Save"]),
        ("step,description\n1,Type =SUM(A1,A2), then 1,5\n", "r.csv", ["Type =SUM(A1,A2), then 1,5"]),
        ('step,description\n1,"Save" is clicked\n', "r.csv", ['"Save" is clicked']),
        ("description,points\nOpen,5\nSum\nSave,1", "r.csv", ["Open", "Sum", "Save"]),
        ("Step,Beschreibung\n1,Öffnen\n2,Speichern", "r.csv", ["Öffnen", "Speichern"]),
        ('| Step | Task |\n|-|-|\n| 1 | "a\\|b" |', "r.md", ['"a|b"']),
        ('"1. Open, now"\n"2. Save"', "r.csv", ["Open, now", "Save"]),
    ],
)
def test_the_text_is_kept(content, name, expected):
    assert texts(content, name) == expected


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("Open\nType\n- Save\nClose", "", 'Line 1 of the rubric, "Open", is not marked'),
        ("Open\nType\n3. Save\n4. Close", "", "Line 1 "),
        ("1. Open\n\nType it\n\n2. Save", "", 'Line 3 of the rubric, "Type it", lies between'),
        ('step,description\n1,"Open\n2,Type\n3,Save', "r.csv", "Line 2 .* quote"),
        ('step,description\n1,"Open\n2,"Type"\n3,Save', "r.csv", "Line 2 .* quote"),
        ('step,description\n1,"Open\n2,Type 5"\n3,Save', "r.csv", "Line 2 .* quote"),
        ("step,description,points\n1,Open,1\n2,Save, then close,5", "r.csv", "Line 3 .* more cells"),
        ("step,description,notes\n1,Save, then close", "r.csv", "Line 2 .* more cells"),
        ("step,description\n1,Open\nType it\n3,Save", "r.csv", "Line 3 .* too few cells"),
        ("1. Open\n2 Type\n3. Save", "", "Line 2 .* next step"),
        ("step,description,points\n1,Type 1,250 in B2", "r.csv", "Line 2 .* more cells"),
        ("| Step | Task |\n|-|-|\n| 1 | Type a|b |", "r.md", "Line 3 .* more cells"),
        ("Step,To do,If missed\n1,Type 5,Remember to type it first", "r.csv", "which column"),
        ("1,Open\nType it\n3,Save", "r.csv", "Line 2 "),
        ("- Open\n- Set it to #ff0000", "r.yaml", "Line 2 .* quotes"),
        ("1: Open\n1: Save", "r.yaml", "'1' twice"),
        ('{"1": "Open", "1": "Save"}', "", "'1' twice"),
        ('[{"title": "Part A", "steps": ["Open"]}]', "", "steps of its own"),
        ("1. Нажмите кнопку".encode("cp1251"), "", "Windows-1251"),
        ("1. Άνοιξε το αρχείο".encode("cp1253"), "", "another code page"),
        ("1. 点击保存按钮".encode("gbk"), "", "another code page"),
    ],
)
def test_doubt_is_an_error(content, name, message):
    with pytest.raises(fw.InvalidRequest, match=message):
        fw.parse_rubric(content, name=name)


@pytest.mark.parametrize(
    "content", ["Undo\n1. Open\n2. Save", "1. Open\n\n**Undo**\n\n2. Save", "1. Open\n2. Save\n\nUndo"]
)
def test_a_line_that_might_have_been_a_step_is_reported(content):
    rubric = fw.parse_rubric(content)
    assert (len(rubric), "Undo" in rubric.warnings[0]) == (2, True)


@pytest.mark.parametrize("filler", ["\n", " \n", " ", "steps:\n", "1", "1.", "**", ",", "a:\n", "\x1b["])
def test_a_long_run_of_anything_is_parsed_in_one_pass(filler):
    """A second pass for each line or character would take minutes."""
    content = "x\n" + filler * (200_000 // len(filler)) + "x" * 3000
    with pytest.raises((fw.InvalidRequest, fw.LimitExceeded)):
        fw.parse_rubric(content)


WORDS = ["name", "description", "step", "task", "total", "2**8", "3.5", "1.", "`x`", "**", *",;|\"'*#-:[]\\é"]
STEPS = st.lists(
    st.lists(st.sampled_from(WORDS), max_size=6).map(
        lambda words: " ".join(["Type", *words]).replace(" ,", ",")
    ),
    min_size=1,
    max_size=5,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(STEPS)
def test_steps_come_back_as_they_were_written(steps):
    assert texts("\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1))) == steps
    assert texts("\n".join(f"- {step}" for step in steps)) == steps
    assert texts(json.dumps(steps)) == steps
    for delimiter in ",;\t":
        file = io.StringIO()
        rows = [["Step", "Description", "Points"], *([n, step, 1] for n, step in enumerate(steps, 1))]
        csv.writer(file, delimiter=delimiter).writerows(rows)
        assert texts(file.getvalue(), "r.csv") == steps


def test_a_column_that_is_not_graded_is_named_unless_it_holds_points():
    steps = fw.parse_rubric("Action,Value,Points\nClick cell B2,,1\nType,1250,2", name="rubric.csv")
    assert steps.warnings == ["Only each step's text was graded, not the rubric's \"value\"."]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- Open the form\n- Name: Anna", ["Open the form", "Name: Anna"]),
        ("- Name: Anna\n- Town: Leeds", ["Name: Anna", "Town: Leeds"]),
        ("- Name: Open the form\n- Name: Close it", ["Open the form", "Close it"]),
    ],
)
def test_a_yaml_step_may_begin_with_a_word_that_is_also_a_key(text, expected):
    assert [step.description for step in fw.parse_rubric(text, name="rubric.yaml")] == expected
