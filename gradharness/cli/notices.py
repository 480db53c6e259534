"""Remarks beside a command's output."""

import sys

from gradharness.results.wording import plain


def notify(text: str) -> None:
    print("notice:", plain(text), file=sys.stderr)
