"""The rules of the "read" method, on what a model might have transcribed."""

import pytest

from framewire.changes.finder import Moment
from framewire.understand.grading.read.matching import TranscribedAction, match_steps


def click(target="", **facts):
    return {"clicked": True, "target": target, **facts}


def keys(shown="", **facts):
    return {"clicked": False, "shown": shown, **facts}


def match(steps, *script):
    moments = (Moment(kind="settled", index=n, seconds=n, before_index=n) for n in range(len(script)))
    return match_steps(
        steps, [TranscribedAction(moment=it, **facts) for it, facts in zip(moments, script, strict=True)]
    )


MENU = click("Sort", offered="By name By date By size", picked_at=1)
DIALOG = click("Delete", offered="Delete notes.txt? Cancel Delete", picked_at=2)


@pytest.mark.parametrize(
    ("step", "script", "completed"),
    [
        ("Click cell B2", [click(shown="B2")], True),
        ("Click cell B2", [click(shown="B3")], False),
        ("Type 1,250 into B2", [click(shown="B2"), keys("1250")], True),
        ("Type 1250 into B2", [click(shown="B2"), keys("1520")], False),
        ("Type 1250 into B3", [click(shown="B2"), keys("1250"), keys("B3")], False),
        ('Write "Total"', [keys("Subtotal")], False),
        ("Open Notifications", [click("Notifcations")], True),
        ("Sort the list by size", [MENU, click("By size")], True),
        ("Sort the list by size", [MENU, click("By date", shown="Sorted by date")], False),
        ("Delete notes.txt", [click("notes.txt"), DIALOG, click("Delete")], True),
        ("Delete notes.txt", [click("notes.txt"), DIALOG, click("Cancel")], False),
        ("Delete notes.txt", [click("notes.txt")], None),
        ("Enable email alerts", [click("Email alerts", turned_on=True)], True),
        ("Enable email alerts", [click("Push alerts", turned_on=True)], False),
        ("Turn email alerts off", [click("Email alerts", turned_on=True)], False),
        ("Click the button", [click("Save")], None),
        ("Save it", [click()], None),
        ("Click Save", [keys("Hello")], None),
        ("Save it", [], False),
    ],
)
def test_one_step(step, script, completed):
    assert match([step], *script)[0].completed is completed


def test_a_step_in_a_dialog_is_done_when_the_dialog_is_confirmed():
    opened = click("Rename", offered="Rename Cancel OK", picked_at=2)
    [found] = match(["Rename it to Budget"], opened, keys("Budget"), click("OK"))
    assert (found.completed, found.moment.index, found.at_before) == (True, 2, True)


def test_a_near_miss_is_the_evidence_but_an_incidental_word_is_not():
    assert match(["Type 96 into B4"], click(shown="B4"), keys("7"))[0].moment.index == 0
    assert match(["Open the Music folder"], click("New folder"))[0].moment is None


def test_undoing_fails_a_step_unless_it_is_redone_or_asked_for():
    on, off = click("Sounds", turned_on=True), click("Sounds", turned_on=False, undoes=0)
    [undone] = match(["Turn on Sounds"], on, off)
    assert (undone.completed, undone.undone) == (False, True)
    assert match(["Turn on Sounds"], on, off, {**on, "undoes": 1})[0].moment.index == 2
    assert [it.completed for it in match(["Turn on Sounds", "Turn off Sounds"], on, off)] == [True, True]


def test_one_change_completes_one_step_but_may_begin_another():
    assert [it.completed for it in match(["Click Save", "Click Save"], click("Save"))] == [True, False]
    steps = ["Click B2", "Type 5 into B2", "Press Enter"]
    assert [it.moment.index for it in match(steps, click(shown="B2"), keys("5"), keys("B3"))] == [0, 1, 2]
    assert match(steps, click(shown="B2"), keys("5"), click(shown="B3"))[2].completed is False
