"""MkDocs hooks: the reference, made from signatures, docstrings and flags, and the pages beside the README.

reference/python.md lists the public names by topic and reference/commands.md has an introduction. Both
read as they are on a git host, and the descriptions are appended here.
"""

import dataclasses
import importlib
import inspect
import re
import textwrap
import types
import typing
from collections import defaultdict
from pathlib import Path

import typer
from mkdocs.structure.files import File

from framewire.cli.app import build_app
from framewire.integrations.dynamo.nixl_link import Offer
from framewire.understand.grading.grades import Evidence
from framewire.understand.grading.rubric.steps import RubricStep

ROOT = Path(__file__).parents[1]
EMPTY = inspect.Parameter.empty


def on_files(files, config):
    for name in ("CONTRIBUTING.md", "CHANGELOG.md"):
        text = (ROOT / name).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "reference/python.md":
        return python_reference(markdown)
    if page.file.src_uri == "reference/commands.md":
        return "\n\n".join([markdown, *command_reference()])
    return markdown


# Python


def python_reference(page):
    """The page with each listed name linked to a description, which follows its module's table."""
    introduction, *sections = re.split(r"(?m)^(?=## `)", page)
    blocks, described = [introduction], {}
    for section in sections:
        heading, table = section.split("\n", 1)
        module = importlib.import_module(heading.strip("# `"))
        blocks += [heading, re.sub(r"`(\w+)`", rf"[`\1`](#{module.__name__}.\1)", table)]
        for name in re.findall(r"`(\w+)`", table):
            blocks += describe(f"{module.__name__}.{name}", getattr(module, name), described)
    blocks += ["## Returned values", "Calls give these, and they are not imported by name."]
    for kind in (Evidence, Offer, RubricStep):
        blocks += describe(kind.__name__, kind, described)
    return "\n\n".join(filter(None, blocks))


def describe(path, value, described):
    yield f"### {path.rpartition('.')[2]} {{#{path}}}"
    if inspect.ismodule(value):
        yield inspect.getdoc(value)
        return
    if not inspect.isclass(value):
        yield from describe_call(path, inspect.signature(value), value.__doc__, described)
        return
    if issubclass(value, Exception):
        yield f"Derives from {', '.join(f'`{base.__name__}`' for base in value.__bases__)}."
        yield inspect.getdoc(value)
        return
    yield from describe_class(path, value, described)
    for name, member in members(value).items():
        yield f"#### {value.__name__}.{name} {{#{path}.{name}}}"
        if isinstance(member, property):
            yield code_block(f"{name}: {type_text(inspect.signature(member.fget).return_annotation)}")
            yield inspect.getdoc(member)
            continue
        call = getattr(value, name)
        signature = without_self(call) if inspect.isfunction(member) else inspect.signature(call)
        prefix = "async " * inspect.iscoroutinefunction(call)
        yield from describe_call(f"{path}.{name}", signature, inspect.getdoc(call), described, prefix)


def describe_class(path, kind, described):
    if bases := [base.__name__ for base in kind.__bases__ if is_public(base)]:
        yield f"Has the methods of `{bases[0]}`."
    if dataclasses.is_dataclass(kind):
        yield inspect.getdoc(kind)
        parameters = inspect.signature(kind).parameters
        rows = [
            row(parameters[field.name], field.metadata.get("help", ""))
            for field in dataclasses.fields(kind)
            if field.init and not field.name.startswith("_")
        ]
        yield table(("Field", "Type", "Default", "Meaning"), rows)
    elif is_ours(kind.__init__) and not inspect.getdoc(kind).startswith("Made by"):
        doc = f"{inspect.getdoc(kind)}\n\n{inspect.cleandoc(kind.__init__.__doc__ or '')}"
        signature = without_self(kind.__init__).replace(return_annotation=EMPTY)
        yield from describe_call(path, signature, doc, described)
    else:
        yield inspect.getdoc(kind)


def members(kind):
    """The public methods and properties, but for those that a public base class describes."""
    found = {}
    for owner in kind.__mro__:
        if owner is not kind and is_public(owner):
            break
        for name, member in vars(owner).items():
            is_described = isinstance(member, property | classmethod | staticmethod | types.FunctionType)
            if is_ours(owner) and is_described and (name == "__call__" or not name.startswith("_")):
                found.setdefault(name, member)
    return found


def describe_call(path, signature, doc, described, prefix=""):
    """`described` maps each keyword's row to the call that first showed it, so that no row is repeated."""
    text, _, keywords = inspect.cleandoc(doc or "").partition("Keyword Args:")
    helps = dict(re.findall(r"(?m)^ *(\w+): (.*)", keywords))
    yield code_block(call_text(prefix + path.rpartition(".")[2], signature))
    yield text.strip()
    rows, shared = [], defaultdict(list)
    for name, parameter in signature.parameters.items():
        cells = row(parameter, helps.get(name, ""))
        if name in helps and described.setdefault(cells, path) != path:
            shared[described[cells]].append(f"`{name}`")
        else:
            rows.append(cells)
    yield table(("Parameter", "Type", "Default", "Meaning"), rows)
    for other, names in shared.items():
        yield f"As for [`{other.removeprefix('framewire.')}`](#{other}): {', '.join(names)}."


def call_text(name, signature):
    bare = [each.replace(annotation=EMPTY) for each in signature.parameters.values()]
    text = name + re.sub(r"<[^<>]*>", "...", str(inspect.Signature(bare)))
    if signature.return_annotation is not EMPTY:
        text += f" -> {type_text(signature.return_annotation)}"
    return textwrap.fill(text, 100, subsequent_indent="    ", break_on_hyphens=False)


def row(parameter, meaning):
    default = "" if parameter.default is EMPTY else repr(parameter.default)
    cells = (parameter.name, type_text(parameter.annotation), "" if "<" in default else default)
    return (*(cell and f"`{cell}`" for cell in cells), prose(meaning))


def type_text(hint):
    """A type as it would be written, without module names."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is EMPTY:
        return ""
    if hint in (None, types.NoneType):
        return "None"
    if hint is ...:
        return "..."
    if isinstance(hint, str | typing.ForwardRef):
        return getattr(hint, "__forward_arg__", hint)
    if isinstance(hint, list):
        return f"[{', '.join(map(type_text, hint))}]"
    if origin is typing.Annotated:
        return type_text(arguments[0])
    if origin is typing.Literal:
        return " | ".join(map(repr, arguments))
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(type_text, arguments))
    name = getattr(origin or hint, "__name__", str(hint))
    if name == "ndarray" and arguments:
        arguments = typing.get_args(arguments[-1])
    return f"{name}[{', '.join(map(type_text, arguments))}]" if arguments else name


def without_self(method):
    signature = inspect.signature(method)
    return signature.replace(parameters=list(signature.parameters.values())[1:])


def is_ours(value):
    return getattr(value, "__module__", "").startswith("framewire.")


def is_public(kind):
    return getattr(importlib.import_module("framewire"), kind.__name__, None) is kind


# Commands


def command_reference():
    root = typer.main.get_command(build_app())
    parent = typer.Context(root, info_name="framewire")
    for name in root.list_commands(parent):
        command = root.get_command(parent, name)
        context = typer.Context(command, parent, info_name=name)
        yield f"## {name}"
        yield code_block(" ".join([context.command_path, *command.collect_usage_pieces(context)]), "text")
        yield prose(inspect.cleandoc(command.help))
        records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
        yield table(("Argument or flag", "Meaning"), [(f"`{flag}`", prose(text)) for flag, text in records])


# Markdown


def table(headings, rows):
    """Columns that are empty are left out."""
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    lines = zip(*((heading, "---", *cells) for heading, *cells in columns), strict=True)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def code_block(text, language="python"):
    return f"```{language}\n{text}\n```"


def prose(text):
    """Help text is plain, so outside its `code` nothing in it is markup."""
    return re.sub(r"(`[^`]*`)|([*|\[\]])", lambda found: found[1] or f"\\{found[2]}", text)
