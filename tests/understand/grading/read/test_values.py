import pytest

from framewire.understand.grading.read.values import wording_of


@pytest.mark.parametrize(
    ("step", "values"),
    [
        ('Type "Net total" in cell B2.', ["Net total", "B2"]),
        ("Gib „Wert“ in die Zelle D1 ein", ["Wert", "D1"]),
        ("Tapez « été 2026 » dans l'onglet d'accueil", ["été 2026"]),
        ("名前に「山田」と入力し、数量を120にする", ["山田", "120"]),
        ("Rename Ann's draft.txt to 'final', at 1,250.50", ["final", "draft.txt", "1,250.50"]),
        ("Make the header row bold", []),
    ],
)
def test_values_are_found_in_any_language(step, values):
    assert [value.text for value in wording_of(step).values] == values


@pytest.mark.parametrize(
    ("value", "line", "is_in", "may_be_in"),
    [
        ("1250", "$1,250.00", True, True),
        ("1250", "11250", False, True),
        ("1250", "12.50", False, True),
        ("1250", "l25O", False, True),
        ("1250", "1520", False, False),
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
    [value] = wording_of(f'"{value}"').values
    assert (value.is_in(line), value.may_be_in(line)) == (is_in, may_be_in)
