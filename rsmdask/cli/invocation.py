"""What holds for every command: each flag is given once, and every error ends the same way."""

import contextlib
import shlex
import sys
import traceback
from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand

from rsmdask.cli.common import print_fields, print_json
from rsmdask.errors import Detached, InputError, RsmdaskError

ERROR_STATUS = 2
INTERRUPTED_STATUS = 130


class Command(TyperCommand):
    """The class of every command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated flag, of which Typer would take the last."""
        given: list[Any] = []
        with contextlib.suppress(typer.TyperException):  # reported below, with the usage
            _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(given).items():
            if count > 1 and not flag.multiple:
                names = " or ".join([*flag.opts, *flag.secondary_opts])
                raise InputError(f"{names} is given {count} times. Give it once.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """If the command becomes a SLURM job, say how to follow it."""
        try:
            return super().invoke(ctx)
        except Detached as detached:
            result = ctx.params.get("out")
            fields = {
                "job": detached.job,
                "watch": result and shlex.join(["rsmdask", "watch", result]),
                "output": detached.output,
                "log": detached.log,
                "stop": f"scancel {detached.job}",
            }
        if ctx.params.get("as_json"):
            return print_json(fields)
        return print_fields((name.capitalize(), text) for name, text in fields.items())


def use_command_class(app: typer.Typer) -> None:
    """Make each command of ``app`` and of its groups a `Command`."""
    for command in app.registered_commands:
        command.cls = Command
    for group in app.registered_groups:
        assert group.typer_instance
        use_command_class(group.typer_instance)


def run(app: typer.Typer) -> int:
    """Run the command line, and give the exit status.

    An error is always told on stderr. With ``--json`` it is also the JSON on stdout.
    """
    try:
        status = app(prog_name="rsmdask", standalone_mode=False) or 0
    except typer.TyperException as error:
        error.show()  # type: ignore[attr-defined]
        _print_json_error("UsageError", error.format_message())
        return ERROR_STATUS
    except Exception as error:
        message = str(error) or (
            "Out of memory." if isinstance(error, MemoryError) else repr(error)
        )
        if isinstance(error, RsmdaskError | OSError | MemoryError):
            print(f"Error: {message}", file=sys.stderr)
        else:  # a fault in rsmdask or in the user's method, whose author needs to see where
            traceback.print_exc()
        _print_json_error(type(error).__name__, message)
        return ERROR_STATUS
    if status == INTERRUPTED_STATUS:
        _print_json_error("KeyboardInterrupt", "Stopped.")
    return status


def _print_json_error(kind: str, message: str) -> None:
    if "--json" in sys.argv:  # a usage error leaves no parsed flags to ask
        print_json({"error": message, "type": kind})
