"""The commands, and how their errors reach the terminal."""

import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from gradharness.cli import auditing, certify, explain, judging, specs, stored, watch
from gradharness.errors import UsageError
from gradharness.results.wording import plain
from gradharness.version import __version__

_INTERRUPTED = 130

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(judging.run)
app.command()(judging.check)
# `explain` takes numbers such as -1, which look like options.
app.command("explain", context_settings={"ignore_unknown_options": True})(explain.command)
# What follows the script is the script's own.
app.command("watch", context_settings={"allow_interspersed_args": False})(watch.command)
app.command("certify")(certify.command)
app.command()(auditing.audit)
app.command()(auditing.opinfo)
app.command()(judging.sweep)
app.command()(stored.report)
app.command()(stored.faults)
app.command()(stored.diff)
app.command("confirm")(stored.confirm_witnesses)
app.add_typer(specs.app, name="specs")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """The conformance suite for automatic differentiation.

    Exit status: 0 conforms, 1 does not, 2 the call or its input is wrong.
    """
    if version:
        print(f"gradharness {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit(2)


def run_app(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        words = watch.with_its_command_marked(sys.argv[1:] if arguments is None else [*arguments])
        status = app(words, prog_name="gradharness", standalone_mode=False)
        sys.stdout.flush()
    except UsageError as error:
        return _refuse(str(error))
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        # The parser's own errors, whose class typer has moved between versions.
        if hasattr(error, "format_message"):
            return _refuse(error.format_message())
        raise
    return status if isinstance(status, int) else 0


def _refuse(message: str) -> int:
    print("error:", plain(" ".join(message.splitlines())), file=sys.stderr)
    return 2
