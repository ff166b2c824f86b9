"""The parser of every command: its help, with examples and the common flags first, and its messages."""

from __future__ import annotations

import argparse
import re
import shlex
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn

from emobench_assets.errors import NEGATIVE, InputError, looks_like_flag, near_flags, nearest, suggest

_WIDEST = 100
_WIDEST_TERM = 28
_HELP = ("-h", "--help")
_OUTPUT = ("-o", "--out", "--output")

Section = tuple[str, str | None, list[tuple[str, str]]]
"""A title, a remark, and each flag or command with what it does."""


class Parser(argparse.ArgumentParser):
    """`examples` has a line for each command, below a line that starts with # and says what it is for."""

    def __init__(self, summary: str = "", examples: str = "", **settings: Any) -> None:
        super().__init__(**settings, allow_abbrev=False, add_help=False)
        self.summary, self.examples = summary, textwrap.dedent(examples).strip()
        self.commands: dict[str, Parser] = {}
        self._siblings: dict[str, Parser] = {}
        self._positionals.title, self._optionals.title = "Arguments", "Flags"
        # Before Python 3.14, argparse takes any word that starts with "-" for a flag, unless all of it is a number.
        self._negative_number_matcher = NEGATIVE
        self.add_argument(*_HELP, action="help", help=argparse.SUPPRESS)

    def add_commands(self, dest: str, metavar: str) -> None:
        self._chooser = self.add_subparsers(dest=dest, metavar=metavar, required=True, parser_class=Parser)

    def add_command(
        self, name: str, summary: str, description: str | None = None, examples: str = ""
    ) -> Parser:
        self.commands[name] = self._chooser.add_parser(
            name,
            prog=f"{self.prog} {name}",
            help=summary,
            summary=summary,
            description=description or f"{summary[0].upper()}{summary[1:]}.",
            examples=examples,
        )
        self.commands[name]._siblings = self.commands
        return self.commands[name]

    def put_first(self, *flags: str) -> None:
        """Move these flags to a group before all other flags."""
        common = argparse._ArgumentGroup(self, "Common flags")
        for action in map(self._option_string_actions.__getitem__, flags):
            group = next(group for group in self._action_groups if action in group._group_actions)
            group._group_actions.remove(action)
            common._group_actions.append(action)
        self._optionals.title = "Other flags"
        named = [group for group in self._action_groups if group not in (self._positionals, self._optionals)]
        self._action_groups = [self._positionals, common, *named, self._optionals]

    def arguments(self) -> list[argparse.Action]:
        """Its flags and positional arguments, without --help and its subcommands."""
        return [a for a in self._actions if a.help != argparse.SUPPRESS and a.nargs != argparse.PARSER]

    def with_subcommands(self) -> Iterator[Parser]:
        yield self
        for command in self.commands.values():
            yield from command.with_subcommands()

    def example_commands(self) -> list[str]:
        lines = re.sub(r"\\\n\s*", "", self.examples).splitlines()
        return [line for line in lines if line and not line.startswith("#")]

    def format_usage(self) -> str:
        if self.commands:
            return f"Usage: {self.prog} {self._chooser.metavar} [flags]\n"
        arguments = self.arguments()
        words = [_term(action) for action in arguments if action.required or not action.option_strings]
        for group in (group for group in self._mutually_exclusive_groups if group.required):
            words.append(f"({' | '.join(map(_term, group._group_actions))})")
        has_more = any(action.option_strings and not action.required for action in arguments)
        return " ".join(["Usage:", self.prog, *words, *["[flags]"] * has_more]) + "\n"

    def sections(self) -> Iterator[Section]:
        yield "Commands", None, [(name, command.summary) for name, command in self.commands.items()]
        shown = self.arguments()
        for group in self._action_groups:
            rows = [(_term(a), (a.help or "") % ()) for a in group._group_actions if a in shown]
            yield group.title or "", group.description, rows

    def format_help(self) -> str:
        width = max(min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), 60)
        opening, *details = (_filled(part, width) for part in (self.description or "").strip().split("\n\n"))
        parts = [opening, self.format_usage().strip(), f"Examples:\n{textwrap.indent(self.examples, '  ')}"]
        parts += details
        sections = [section for section in self.sections() if section[2]]
        terms = (len(term) for _, _, rows in sections for term, _ in rows)
        indent = 4 + max((length for length in terms if length <= _WIDEST_TERM), default=0)
        for title, remark, rows in sections:
            lines = [f"{title}:", *([_filled(remark, width, "  ")] if remark else [])]
            parts.append("\n".join([*lines, *(_row(term, text, indent, width) for term, text in rows)]))
        return "\n\n".join([*parts, *filter(None, [self.epilog])]) + "\n"

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = list(args)
        if self.commands:
            words = self._command_first(words)
        else:
            self._require_known_flags(words)
        parsed, rest = super().parse_known_args(words, namespace)
        if rest:
            self._require_known_flags(rest)
            self._refuse(f'Unknown argument "{rest[0]}". {self._stray_advice(words, rest)}')
        return parsed, rest

    def _stray_advice(self, words: list[str], stray: list[str]) -> str:
        """A stray word is usually the rest of a value that has spaces, or a model's name without its flag."""
        for at, flag in enumerate(words):
            action = self._option_string_actions.get(flag)
            value = list(takewhile(lambda word: not looks_like_flag(word), words[at + 1 :]))
            if action and action.nargs is None and action.type in (None, str, Path) and stray[0] in value[1:]:
                return f"Put quotes around a value that has spaces: {flag} {shlex.quote(' '.join(value))}"
        if words[0] == stray[0] and "--model" in self._option_string_actions and "--model" not in words:
            return f"If it is a model, put --model before it:\n  {self.prog} --model {shlex.join(words)}"
        return self._example()

    def _command_first(self, words: list[str]) -> list[str]:
        """A subcommand may have any letter case, and its flags may stand before it."""
        for place, word in enumerate(words if words and words[0].startswith("-") else words[:1]):
            if word.lower() in self.commands:
                return [word.lower(), *words[:place], *words[place + 1 :]]
        self._require_known_flags(words[:1])
        name, usual = next(iter(self.commands.items()))
        if words and Path(words[0]).suffix and any(a.type is Path for a in usual._get_positional_actions()):
            self._refuse(f'The word "{name}" is missing before the file:\n  {usual.prog} {shlex.join(words)}')
        return words

    def _require_known_flags(self, words: Sequence[str]) -> None:
        """Before argparse looks, since it would first complain that the flag which was meant is missing."""
        known = self._option_string_actions
        if any(word in _HELP for word in words):
            return
        for word in words[: words.index("--")] if "--" in words else words:
            flag = word.partition("=")[0]
            if re.fullmatch(r"--?[^\W\d]\S*", flag) and flag not in known and flag[:2] not in known:
                if flag in _OUTPUT and "--format" in known:
                    self._refuse(
                        f'{self.prog} has no flag "{flag}". To save what it prints, end the command with `> FILE`,'
                        " as in `--format latex > table.tex`."
                    )
                if takers := [
                    n for n, other in self._siblings.items() if flag in other._option_string_actions
                ]:
                    self._refuse(f"{flag} is for {_listed(takers, 'or')}, and not for `{self.prog}`.")
                near = [f'"{each}"' for each in near_flags(flag, known)]
                self._refuse(
                    f'{self.prog} has no flag "{flag}".'
                    + (f" Did you mean {_listed(near, 'or')}?" if near else "")
                )

    def error(self, message: str) -> NoReturn:
        example = self._example()
        if wrong := re.search(r"argument (\S+): invalid choice: '(.*?)' \(choose from (.*)\)", message):
            choices = [choice.strip("' ") for choice in wrong[3].split(",")]
            if wrong[1].startswith("-") or not self.commands:
                self._refuse(f'{wrong[1]} cannot be "{wrong[2]}". {suggest(wrong[2], choices)}')
            message = f'{self.prog} has no command "{wrong[2]}". {suggest(wrong[2], choices)}'
            self._refuse(message if nearest(wrong[2], choices) else f"{message} {example}")
        if missing := re.fullmatch(r"the following arguments are required: (.*)", message):
            if self.commands:
                self._refuse(f"Give one of {_listed(self.commands, 'or')}. {example}")
            meanings = {(a.option_strings or [str(a.metavar or a.dest)])[0]: a.help for a in self.arguments()}
            names = (name.partition("/")[0] for name in missing[1].split(", "))
            lines = (f"{name} is missing: {meanings[name]}." for name in names if name in meanings)
            self._refuse("\n".join([*lines, example]))
        if missing := re.fullmatch(r"one of the arguments (.*) is required", message):
            self._refuse(f"Give {_listed(missing[1].split(), 'or')}. {example}")
        if wrong := re.fullmatch(r"argument (\S+): invalid (int|float) value: '(.*)'", message):
            self._refuse(f'{wrong[1]} cannot be "{wrong[3]}". Give a {"whole " * (wrong[2] == "int")}number.')
        self._refuse(message.removeprefix("argument "))

    def _example(self) -> str:
        return f"For example:\n  {self.example_commands()[0]}"

    def _refuse(self, message: str) -> NoReturn:
        raise InputError(f"{message}\nSee: {self.prog} --help")


def _term(action: argparse.Action) -> str:
    """Such as `--model MODEL...`, `--[no-]batch` or `[PATH]`."""
    names = action.metavar if isinstance(action.metavar, tuple) else [action.metavar or action.dest.upper()]
    value = " ".join(names) + ("..." if action.nargs in ("+", "*") else "")
    if not action.option_strings:
        return f"[{value}]" if action.nargs in ("?", "*") else value
    if isinstance(action, argparse.BooleanOptionalAction):
        return action.option_strings[0].replace("--", "--[no-]", 1)
    # Of a long flag's spellings, the first is enough.
    short = [flag for flag in action.option_strings if not flag.startswith("--")]
    flags = ", ".join([*short, next(flag for flag in action.option_strings if flag not in short)])
    return flags if action.nargs == 0 else f"{flags} {value}"


def _row(term: str, text: str, indent: int, width: int) -> str:
    body, head = _filled(text, width, " " * indent), f"  {term}  "
    return head + body[len(head) :] if len(head) <= indent else f"{head.rstrip()}\n{body}"


def _filled(text: str, width: int, indent: str = "") -> str:
    return textwrap.fill(
        " ".join(text.split()),
        width,
        initial_indent=indent,
        subsequent_indent=indent,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _listed(words: Iterable[str], joint: str = "and") -> str:
    *first, last = words
    return f"{', '.join(first)} {joint} {last}" if first else last
