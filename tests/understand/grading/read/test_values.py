import pytest

from framewire.understand.grading.read.values import Value, typing_step


@pytest.mark.parametrize(
    ("step", "value", "cell"),
    [
        ('Type "Net total" in cell B2.', "Net total", "B2"),
        ("In D3, enter the number -1,250.50", "-1,250.50", "D3"),
        ("Gib „Wert“ in die Zelle D1 ein", "Wert", "D1"),
        ("Tapez « été 2026 » dans l'onglet d'accueil", "été 2026", None),
        ("\uff23\uff13に365と入力する", "365", "C3"),
        ("Type 365% in the 'Share' box", "365%", None),
        ("Type Evening School in the Name box", "Evening School", None),
        ("Tapez bilan dans la cellule A3", "bilan", "A3"),
        ('Create a folder named "Reports"', "Reports", None),
    ],
)
def test_the_value_to_type_is_found_in_many_languages(step, value, cell):
    found = typing_step(step)
    assert (found.value.text, found.cell) == (value, cell)


@pytest.mark.parametrize(
    "step",
    [
        "Delete final.txt",
        'Delete the folder named "Reports"',
        "Supprime le dossier « Reports »",
        "删除“Reports”文件夹",
        'Click "Bold"',
        'Change the type to "Bar"',
        "Make the header bold (2pts)",
        "Enter the rent for January 2026",
        "Type 1250 in B2 (see page 214)",
        'Type 1250 and press "Enter"',
        'Do not type "Ann"',
        'Type "Ann" or another name',
        'Enter "secret" as the password',
        'Kirjoita "Ann"',
    ],
)
def test_a_step_that_only_mentions_a_value_is_not_checked(step):
    assert typing_step(step) is None


@pytest.mark.parametrize(
    ("step", "is_marked"),
    [
        ("Enter 2024 in B2", True),
        ("Gib 2024 ein", True),
        ("Enter the 2024 revenue", False),
        ("Enter 2024 revenue in B2", False),
        ("Gib eine 10-stellige Nummer ein", False),
        ('Enter your "Telephone number"', False),
    ],
)
def test_what_may_only_describe_a_value_is_never_missed(step, is_marked):
    assert typing_step(step).is_marked == is_marked


@pytest.mark.parametrize("value", ["2024-03-15", "15.03.2024", "3/15/24", "9:30"])
def test_a_date_is_never_missed_since_it_has_many_forms(value):
    assert not Value(value).is_distinctive


@pytest.mark.parametrize(
    ("value", "line", "is_in", "may_be_in"),
    [
        ("1250", "$1,250.00", True, True),
        ("1250", "-1250", False, True),
        ("1250", "11250", False, True),
        ("1250", "12.50", False, True),
        ("1250", "l25O", False, True),
        ("1250", "1520", False, False),
        ("1,250.00", "1250", True, True),
        ("4417123456", "4417123", False, True),
        ("Größe", "Name: Größe", True, True),
        ("Größe", "Grosse", False, True),
        ("Tuesday", "Tuesdays", False, True),
        ("Tuesday", "on Tucsday we", False, True),
        ("Tuesday", "on Monday we", False, False),
        ("Quarterly report", "Quarterly r...", False, True),
        ("notes.txt", "notes", False, True),
    ],
)
def test_a_pass_needs_the_exact_value_and_a_failure_nothing_like_it(value, line, is_in, may_be_in):
    value = Value(value)
    assert (value.is_in(line), value.may_be_in(line)) == (is_in, may_be_in)
