"""A program written against any release keeps working: nothing that a release offered may go."""

from importlib.metadata import EntryPoint

import pytest

from tests.promises import commands, package, python, record, routes
from tests.support.needs import need_module

PARTS = {"python": python, "command": commands, "package": package}
pytestmark = pytest.mark.filterwarnings("ignore:Encoding on the CPU")
each_release = pytest.mark.parametrize("release", record.RELEASES, ids=lambda release: release.name)


def assert_kept(release, part, survey):
    then = record.read(release)
    assert any(subject.startswith(part) for subject in then)
    broken = record.broken(then, survey(then), part)
    assert not broken, "\n".join([f"Since {release.name}:", *broken])


@each_release
@pytest.mark.parametrize(("part", "module"), PARTS.items(), ids=PARTS)
def test_names_keywords_flags_and_extras_are_still_offered(release, part, module):
    assert_kept(release, part, module.survey)


@pytest.mark.extras
@each_release
def test_routes_and_their_fields_are_still_offered(release):
    need_module("fastapi")
    assert_kept(release, "server", routes.survey)


def test_every_entry_point_leads_to_a_function():
    for group, targets in package.ENTRY_POINTS.items():
        for name, target in targets.items():
            assert callable(EntryPoint(name, target, group).load())


def test_the_first_release_is_on_record():
    assert "0.1.0" in [release.name for release in record.RELEASES]


@pytest.mark.parametrize(
    ("relation", "today", "complaints"),
    [
        ("takes", ["a", "new", "b"], []),
        ("takes", ["a"], ["python f no longer takes b"]),
        ("requires", ["a"], []),
        ("requires", ["a", "b", "c"], ["python f now requires c"]),
        ("order", ["a", "b", "c"], []),
        ("order", ["b", "a"], ["python f took (a, b) by position, and now (b, a)"]),
        ("allows", ["b"], ["python f no longer allows a"]),
    ],
)
def test_additions_pass_and_what_would_break_a_caller_is_named(relation, today, complaints):
    subject = f"python f {relation}"
    assert record.broken({subject: ["a", "b"]}, {subject: today}, "python") == complaints
