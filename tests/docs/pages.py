"""The pages of the docs, and the examples in them."""

import ast
import asyncio
import inspect
import re
import shlex
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer

import framewire as fw
from tests.promises.commands import root_command

ROOT = Path(__file__).parents[2]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("examples/**/*.md")),
]
# Their examples need the models' own processors, so the tests that have those run them.
RUN_ELSEWHERE = ("models.md", "transformers.md")


@dataclass(frozen=True)
class Example:
    page: Path
    line: int
    text: str

    def __str__(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"

    def run(self, swaps=None, **names):
        """Run it with `names` defined and each key of `swaps` replaced, and give the names that it leaves."""
        result, names = self.start(swaps, **names)
        if inspect.iscoroutine(result):
            asyncio.run(result)
        return names

    def start(self, swaps=None, **names):
        """The same, but an example that awaits is given as a coroutine, beside its names."""
        # The blank lines make a traceback point into the page.
        source = "\n" * (self.line - 1) + self.local(swaps)
        code = compile(source, str(self.page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        names = {"fw": fw, "np": np, **names}
        return eval(code, names), names

    def local(self, swaps):
        text = self.text
        for old, new in (swaps or {}).items():
            text = text.replace(old, str(new))
        addresses = re.findall(r"\w+://[\w.:-]+", re.sub(r"(?m)(^|\s)# .*", "", text))
        remote = [each for each in addresses if not re.search(r"//127\.0\.0\.1:(?!8000)", each)]
        assert not remote, f"{self} names {remote[0]}. Swap it for a server of the test's own."
        return text


def words_of(command):
    """What follows `framewire`, with any [optional] part given."""
    return [word.strip("[]") for word in shlex.split(command, comments=True)[1:] if word != "&"]


def command_names():
    root = root_command("--help")
    return root.list_commands(typer.Context(root))


def python_examples(pages=PAGES):
    return [each for each in _blocks(pages, "python|py|python3") if each.page.name not in RUN_ELSEWHERE]


def examples_of(name):
    return _blocks([page for page in PAGES if page.name == name], "python")


def commands(pages=PAGES):
    """Whole commands: those in shell blocks, and those in the README's table."""
    found = []
    for block in _blocks(pages, "sh|bash|shell|console"):
        for match in re.finditer(r"^(?:\$ )?(framewire (?:.*\\\n)*.*)", block.text, re.M):
            line = block.line + block.text.count("\n", 0, match.start())
            found.append(Example(block.page, line, match[1].replace("\\\n", " ")))
    return found + _matches(
        [page for page in pages if page == ROOT / "README.md"], r"^\| `(framewire [^`]+)` \|"
    )


def mentions(pages=PAGES):
    """Commands in running text, which may be only a part of one."""
    return _matches(pages, r"`(framewire [^`]+)`")


def _blocks(pages, languages):
    found = _matches(pages, rf"^ *```(?:{languages})\b.*\n((?s:.*?))^ *```")
    return [Example(each.page, each.line, textwrap.dedent(each.text)) for each in found]


def _matches(pages, pattern):
    return [
        Example(page, text.count("\n", 0, match.start(1)) + 1, match[1])
        for page in pages
        for text in [page.read_text("utf-8")]
        for match in re.finditer(pattern, text, re.M)
    ]
