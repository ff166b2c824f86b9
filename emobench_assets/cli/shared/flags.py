"""Flags that several commands share."""

import argparse


def add_verbose(parser: argparse.ArgumentParser, help: str = "show Dagster's log") -> None:
    parser.add_argument("--verbose", "-v", action="store_true", help=help)


def words(text: str) -> list[str]:
    return [word.strip().lower() for word in text.replace("+", ",").split(",") if word.strip()]
