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
        ("Open\n# of rows goes in B2", "", ["Open", "# of rows goes in B2"]),
        ("Task,Points\n# of rows goes in B2,1", "r.csv", ["# of rows goes in B2"]),
        ("1. Enter:\n   10: Anna\n   2: Ben\n2. Save", "", ["Enter: 10: Anna 2: Ben", "Save"]),
        ("1. Type\n   2.5 in the box\n2. Save", "", ["Type 2.5 in the box", "Save"]),
        ("1. Open\n   1.1 Click\n   1.2 Wait\n2. Save", "", ["Open", "Click", "Wait", "Save"]),
        ("1. Open\n3. Type\n2. Save\n9) Quit", "", ["Open", "Type", "Save", "Quit"]),
        ("1. Type:\n<!-- a -->\n2. Type:\nGood luck!", "", ["Type: <!-- a -->", "Type: Good luck!"]),
        ("\uf0b7\tOpen\no\tSave\n\uf0a7\tQuit", "", ["Open", "Save", "Quit"]),
        ("Task,Points\nOpen,1\nTotal the column,1", "r.csv", ["Open", "Total the column"]),
        ("1,Files,Open the file\n2,Files,Save the file", "r.csv", ["Open the file", "Save the file"]),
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
        ("- Open\n- Put the # of rows in B2", "r.yaml", "Line 2 .* quotes"),
        ("- Press the # key", "r.yaml", "Line 1 .* quotes"),
        ("1.Open\n2.5 rows are added\n3.Save", "", "Line 2 .* next step"),
        ("1.Open\n2.100 goes in B2\n3.Save", "", "Line 2 .* next step"),
        ("1. Set it to\n10: 30 sharp", "", "Line 2 .* next step"),
        ("1. Set the year to\n2024. Then wait\n2. Save", "", "Line 2 .* next step"),
        ("1,Save,Deduct a point if late\n2,Print,Any printer will do", "r.csv", "Line 1 .* which column"),
        ("Step,Task,Step,Task\n1,Open,2,Save", "r.csv", "Line 1 .* two lists"),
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
    ("content", "name", "part"),
    [
        ("Undo\n1. Open\n2. Save", "", 'line 1 ("Undo")'),
        ("1. Open\n\n**Undo**\n\n2. Save", "", 'line 3 ("**Undo**")'),
        ("1. Open\n2. Save\n\nUndo", "", 'line 4 ("Undo")'),
        ("1. Open\n2. Save\nPart 2: Make it bold", "", 'line 3 ("Part 2: Make it bold")'),
        ("1. Open\n2. Save\nTotal: add it up", "", 'line 3 ("Total: add it up")'),
        ("1. Open\n2. Save\nGood luck!", "", 'line 3 ("Good luck!")'),
        ("1. Open\n<!--\n2. Undo\n-->\n2. Save", "r.md", 'line 2 ("<!-- 2. Undo -->")'),
        ("Open\n## Undo\nSave", "r.md", 'line 2 ("## Undo")'),
        ("Name: ____ Date: ____\nOpen\nSave", "", 'line 1 ("Name: ____ Date: ____")'),
        ("Schritt\nOpen\nSave", "r.csv", 'line 1 ("Schritt")'),
        ("Nr,Schritt,Wert\n1,Open,12\n2,Save,", "r.csv", 'column Wert ("12")'),
        ("Step,Task,\n1,Open,12\n2,Save,", "r.csv", 'column 3 ("12")'),
        ("Step,Task,Number\n1,Open,12\n2,Save,", "r.csv", 'column Number ("12")'),
        ("1\tOpen\t12\n2\tSave\t13", "", 'column 3 ("12")'),
        ("Task 1: Undo,,2\nStep,Task,Points\n2,Open,1\n3,Save,1", "r.csv", 'line 1 ("Task 1: Undo,,2")'),
        ("Step,Points\nOpen,1\nSave,1\nSum,2", "r.csv", 'line 4 ("Sum,2")'),
        ("Task,Points\nOpen,1\nSave,1\nTotal possible,2", "r.csv", 'line 4 ("Total possible,2")'),
        ("Task,Points\nOpen,1\nTotal,1\nSave,1", "r.csv", 'line 3 ("Total,1")'),
        ("steps: [Open, Save]\nbonus: [Undo]", "r.yaml", """key bonus ("['Undo']")"""),
        ('{"steps": ["Open", "Save"], "tasks": ["Undo"]}', "", """key tasks ("['Undo']")"""),
        ("- Open # and undo\n- Save", "r.yaml", 'line 1 ("# and undo")'),
    ],
)
def test_what_is_not_graded_is_reported(content, name, part):
    rubric = fw.parse_rubric(content, name=name)
    assert [step.description for step in rubric] == ["Open", "Save"]
    assert rubric.warnings == [f"These parts of the rubric were not graded: {part}."]


@pytest.mark.parametrize("header", ["Step;Description;Points", "Nr;Schritt;Punkte"])
def test_a_header_and_points_need_no_warning(header):
    assert fw.parse_rubric(f"{header}\n1;Open;2\n{header}\n2;Save;1", name="r.csv").warnings == []


LINES = ["", "@", "@:", "# @", "1. @", "2. @", "  7: @", "2.5 @", "- @", "Part 2: @", "Total: @", "**@**"]
ROWS = ["Step,Task", "Nr,Was,Points", "1,@", "2,@,3", ",@", "@,1", "Total,@", "# @,1"]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=6) | st.lists(st.sampled_from(ROWS), max_size=6))
def test_every_line_is_graded_or_reported(lines):
    content = "\n".join(line.replace("@", f"word{n}") for n, line in enumerate(lines))
    for name in ("r.txt", "r.csv"):
        try:
            rubric = fw.parse_rubric(content, name=name)
        except fw.InvalidRequest:
            continue
        told = f"{rubric} {rubric.warnings}"
        # A column is reported by its first value only.
        assert "column" in told or all(f"word{n}" in told for n, line in enumerate(lines) if "@" in line)


@pytest.mark.parametrize(
    "filler", ["\n", " \n", " ", "steps:\n", "1", "1.", "**", ",", "a:\n", "\x1b[", "<!--\n", "a: ___"]
)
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
    assert steps.warnings == ['These parts of the rubric were not graded: column Value ("1250").']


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
