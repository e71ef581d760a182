import re

import pytest

from tests.docs.pages import PAGES, ROOT


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_in_the_docs_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), f"{page.name} links to {target}"
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in slugs, f"{page.name} links to {target}#{anchor}"


def test_the_architecture_names_real_files_and_every_package():
    source = ROOT / "src/framewire"
    named = set(re.findall(r"`([\w/]+(?:/|\.pyi?))`", (ROOT / "docs/architecture.md").read_text("utf-8")))
    named -= {"src/framewire/", "tests/"}
    assert [name for name in named if not (source / name).exists()] == []
    packages = {path.parent.name for path in source.glob("*/__init__.py")}
    assert packages <= {name.partition("/")[0] for name in named}
