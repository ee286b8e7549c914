"""The argument parser: a function's parameters are its flags, and its docstring is their help.

Parameters before `/` are positional. A `bool` gives `--name` and `--no-name`, a `tuple[T, ...]` takes any
number of values, and `Annotated[T, FlagGroup(...)]` collects many flags into one parameter.
"""

import argparse
import inspect
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NoReturn, Union, get_args, get_origin

from env_bridge.utils.errors import InputError


class Flag(NamedTuple):
    name: str
    annotation: Any
    """A type, or a function that parses the value."""
    description: str
    default: Any = None
    metavar: str | None = None


class FlagGroup(NamedTuple):
    title: str
    flags: Sequence[Flag]
    build_value: Callable[..., Any]
    """Receives only the flags that were given, as keyword arguments."""


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def parse_arguments(function: Callable[..., Any], args: Sequence[str], prog: str) -> inspect.BoundArguments:
    """Raises InputError for invalid `args`. For `--help`, prints the help and exits."""
    signature = inspect.signature(function)
    summary, _, parameter_docs = (inspect.getdoc(function) or "").partition("Args:\n")
    descriptions = dict(re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", parameter_docs, re.MULTILINE))
    parser = _ArgumentParser(
        prog, description=summary, allow_abbrev=False, argument_default=argparse.SUPPRESS
    )
    groups: dict[str, FlagGroup] = {}
    option_strings: list[str] = []
    usage = ["%(prog)s"]
    for name, parameter in signature.parameters.items():
        if get_origin(parameter.annotation) is Annotated:
            group = groups[name] = get_args(parameter.annotation)[1]
            section = parser.add_argument_group(group.title)
            for flag in group.flags:
                option_strings += _add_flag(section, flag).option_strings
            continue
        flag = Flag(name, parameter.annotation, descriptions.get(name, ""), parameter.default)
        action = _add_flag(parser, flag, is_positional=parameter.kind is parameter.POSITIONAL_ONLY)
        option_strings += action.option_strings
        if action.required or not action.option_strings:
            text = " ".join([*action.option_strings, str(action.metavar)])
            usage.append(text if action.required else f"[{text}{' ...' * (action.nargs == '*')}]")
    parser.usage = " ".join([*usage, "[options]"])

    given = _parse_tokens(parser, list(args), option_strings)
    arguments = {}
    for name, parameter in signature.parameters.items():
        if name in groups:
            flag_names = {flag.name for flag in groups[name].flags}
            arguments[name] = groups[name].build_value(
                **{key: given[key] for key in given if key in flag_names}
            )
        else:
            value = given.get(name, parameter.default)
            arguments[name] = tuple(value) if isinstance(value, list) else value
    return inspect.BoundArguments(signature, arguments)


def _add_flag(parser: argparse._ActionsContainer, flag: Flag, is_positional: bool = False) -> argparse.Action:
    value_type, is_required = flag.annotation, flag.default is inspect.Parameter.empty
    options: dict[str, Any] = {"help": flag.description}
    if get_origin(value_type) is Union:  # T | None
        value_type = get_args(value_type)[0]
    if get_origin(value_type) is tuple:
        value_type, options["nargs"] = get_args(value_type)[0], "+" if is_required else "*"
    if value_type is bool:
        options["action"] = argparse.BooleanOptionalAction
    elif get_origin(value_type) is Literal:
        choices = get_args(value_type)
        options |= {"type": type(choices[0]), "choices": choices, "metavar": "|".join(map(str, choices))}
    else:
        type_metavars = {} if is_positional else {int: "N", float: "N", Path: "PATH"}
        metavar = flag.metavar or type_metavars.get(value_type, flag.name.upper())
        options |= {"type": value_type, "metavar": metavar}
    if type(flag.default) in (int, float, str) and flag.default != "":
        options["help"] += f" (default: {flag.default})"
    options["help"] = options["help"].replace("%", "%%")
    if is_positional:
        options.setdefault("nargs", None if is_required else "?")
        return parser.add_argument(flag.name, **options)
    return parser.add_argument(
        "--" + flag.name.replace("_", "-"), dest=flag.name, required=is_required, **options
    )


def _parse_tokens(parser: _ArgumentParser, tokens: list[str], option_strings: list[str]) -> dict[str, Any]:
    """Returns only the values that `tokens` give."""
    option_end = tokens.index("--") if "--" in tokens else len(tokens)
    for index, token in enumerate(tokens[:option_end]):
        if token.startswith("--") and token != "--help":
            option, equals, value = token.partition("=")
            tokens[index] = _resolve_option(option, option_strings) + equals + value
    return vars(parser.parse_intermixed_args(tokens))


def _resolve_option(option: str, option_strings: list[str]) -> str:
    """Accepts underscores, as in config files, and `--section.no-name` for `--no-section.name`."""
    option = re.sub(r"^--([^.]+)\.no-", r"--no-\1.", option.replace("_", "-"))
    if option in option_strings:
        return option
    import difflib

    suggestions = [known for known in option_strings if known.endswith("." + option[2:])]
    suggestions += difflib.get_close_matches(option, [*option_strings, "--help"], n=1, cutoff=0)
    raise InputError(f"unknown option {option}; did you mean {suggestions[0]}?")
