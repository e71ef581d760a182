import pytest

from framewire import InvalidRequest, LimitExceeded
from framewire.understand.grading.rubric.parsing import load_rubric, parse_rubric
from framewire.understand.grading.rubric.steps import RubricStep as Step

FIRST, SECOND = "Click cell B2", 'Type "café", then stop'
QUOTED = '"Type ""café"", then stop"'
ESCAPED = SECOND.replace('"', '\\"')
FILES = [
    ("r.json", f'[{{"step": 1, "description": "{FIRST}"}}, {{"step": "2", "description": "{ESCAPED}"}}]'),
    ("r.json", f'{{"title": "Quiz", "Steps": ["{FIRST}", "{ESCAPED}"]}}'),
    ("r.json", f'{{"rubric": {{"1": "{FIRST}", "2": "{ESCAPED}"}}}}'),
    ("r.jsonl", f'{{"step": "{FIRST}"}}\n{{"step": "{ESCAPED}"}}\n'),
    ("r.yaml", f"steps:\n  - step: 1\n    description: {FIRST}\n  - step: 2\n    description: {SECOND}\n"),
    ("r.yml", f"- {FIRST}\n- {SECOND}\n"),
    ("r.csv", f"step,description\n1,{FIRST}\n2,{QUOTED}\n"),
    ("r.csv", f"step,description\n1,{FIRST}\n2,{SECOND}\n"),
    ("r.csv", f"sep=;\nQuiz;;\n;;\nPoints;Step No.;Action\n5;1,0;{FIRST}\n;;\n3;2,0;{QUOTED}\nTotal;;\n"),
    ("r.csv", f"1,{FIRST},5\n2,{QUOTED},3\n"),
    ("r.csv", f"Description\n{FIRST}\n{SECOND}\n"),
    ("r.tsv", f"#\tTask\n1\t{FIRST}\n2\t{QUOTED}\n"),
    ("r.txt", f"Quiz\n\n1. {FIRST}\n2) {SECOND}\n\nGood luck!\n"),
    ("r.txt", f"Step 1: Click\n   cell B2\nStep 2 - {SECOND}"),
    ("r.txt", f"{FIRST}\n\n{SECOND}\n"),
    ("r.md", f"# Quiz\n- [ ] {FIRST}\n- [x] {SECOND}\n"),
    ("r.md", f"1. {FIRST}\n## Then\n1. {SECOND}\n"),
    ("r.md", f"| Step | Description |\n|---|:--|\n| 1 | {FIRST} |\n| 2 | {SECOND} |\n"),
    ("r.json", f'```json\n// Quiz\n[\n"{FIRST}",\n"{ESCAPED}",\n]\n```\n'),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("name", "text"), FILES)
def test_every_form_gives_the_same_steps(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_rubric(tmp_path / name) == [Step(1, FIRST), Step(2, SECOND)]


@pytest.mark.parametrize("number", [0, 3, 4, 6, 8, 12, 15])
def test_the_content_tells_the_format_where_there_is_no_name(number):
    assert parse_rubric(FILES[number][1]) == [Step(1, FIRST), Step(2, SECOND)]


def test_a_rubric_keeps_its_own_numbers():
    assert [it.step for it in parse_rubric("1.9 Open\n1.10 Close\n2a. Save\n7. Quit")] == [
        "1.9",
        "1.10",
        "2a",
        7,
    ]


def test_a_number_at_the_start_of_a_line_is_not_always_its_label():
    assert [it.description for it in parse_rubric("Open it\n3.5 is typed\n20 rows show")][1] == "3.5 is typed"


def test_a_colon_in_a_yaml_step_is_part_of_its_text():
    assert parse_rubric("- Type: hello\n- Save", name="r.yaml")[0].description == "Type: hello"


def test_text_is_never_taken_for_a_path(tmp_path):
    (tmp_path / "secret.txt").write_text("hidden")
    assert parse_rubric(str(tmp_path / "secret.txt")) == [Step(1, str(tmp_path / "secret.txt"))]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "", "no steps"),
        ("step,description\n", "r.csv", "no steps"),
        ('[{"step": 1,]', "", "line 1 column"),
        ("a: [", "r.yaml", "not valid YAML"),
        ("[" * 100_000, "r.json", "too deeply"),
        ([{"step": 1}], "", "Step 1 .* has no text"),
        ("step,description\n1,Open\n2,\n", "r.csv", "Step 2 .* has no text"),
        ("who,what\nme,Open\n", "r.csv", "which column"),
        ({"name": "Quiz"}, "", "list of steps"),
        (b"PK\x03\x04\0\0", "r.xlsx", "Save it as CSV"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_rubric_says_what_is_wrong(content, name, message):
    with pytest.raises(InvalidRequest, match=message):
        parse_rubric(content, name=name)


@pytest.mark.parametrize("content", ["x" * 2_000_000, "Save\n" * 1001, ["x" * 3000]], ids=range(3))
def test_size_is_bounded(content):
    with pytest.raises(LimitExceeded):
        parse_rubric(content)


def test_a_missing_file_is_an_error_and_not_a_step():
    with pytest.raises(InvalidRequest, match="could not be read"):
        load_rubric("rubrik.csv")
