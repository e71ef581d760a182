"""What the command line offers: commands, arguments, flags, their values and their variables."""

import runpy
import sys
from contextlib import suppress
from unittest import mock

import typer


def root_command(*arguments):
    """What `python -m framewire ARGUMENTS` would run, wherever it is defined."""
    with (
        mock.patch.object(typer.Typer, "__call__", autospec=True, return_value=0) as call,
        mock.patch.object(sys, "argv", ["framewire", *arguments]),
        suppress(SystemExit),
    ):
        runpy.run_module("framewire", run_name="__main__")
    return typer.main.get_command(call.call_args.args[0])


def subcommand(name):
    root = root_command(name)
    return root.get_command(typer.Context(root), name)


def survey(earlier):
    root = root_command("--help")
    names = root.list_commands(typer.Context(root))
    lines = {"command framewire has": sorted(names), **_describe("command framewire", root, earlier)}
    for name in names:
        lines |= _describe(f"command framewire {name}", subcommand(name), earlier)
    return lines


def _describe(thing, command, earlier):
    context = typer.Context(command)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    flags = [each for each in command.params if each not in arguments]
    # An argument's name is not typed, so its place stands for it.
    places = {each: f"argument-{place}" for place, each in enumerate(arguments, 1)}
    lines = {
        f"{thing} takes": [
            *places.values(),
            *(f"{place}..." for each, place in places.items() if each.nargs < 0),
            *sorted(name for each in flags for name in (*each.opts, *each.secondary_opts)),
        ],
        f"{thing} requires": [places.get(each) or _long(each) for each in command.params if each.required],
    }
    for flag in flags:
        variables = [flag.envvar] if isinstance(flag.envvar, str) else list(flag.envvar or ())
        named = f"{thing} {_long(flag)}"
        lines[f"{named} is"] = [
            "a-switch" if flag.is_flag else "given-a-value",
            *["repeatable"] * flag.multiple,
            *(name for name in flag.opts if name != _long(flag)),
            *(f"${name}" for name in variables),
        ]
        # The help shows a choice as `--fit crop|pad`, in brackets of one kind or another.
        shown = (flag.get_help_record(context) or [""])[0].split(" ")[-1].strip("[]<>{}").split("|")
        listed = set(shown) - {"N", "NUMBER", "TEXT"} if len(shown) > 1 else set()
        if candidates := {*listed, *earlier.get(f"{named} allows", ())}:
            lines[f"{named} allows"] = sorted(word for word in candidates if _parses(flag, context, word))
    return lines


def _long(flag):
    """The first long form, so that another may be added after it."""
    return next((name for name in flag.opts if name.startswith("--")), flag.opts[0])


def _parses(flag, context, word):
    with suppress(typer.BadParameter):
        flag.process_value(context, [word] if flag.multiple else word)
        return True
    return False
