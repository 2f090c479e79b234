"""The command line: parse, call, print. Heavy imports wait until a command runs."""

import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import typer

from carrylens.cli import exchanging, inspecting, making, mechanism
from carrylens.errors import DivergedError, InputError, InputWarning, StudyError

app = typer.Typer(
    help="Train small transformers on addition, see when each digit is learnt, and test what does "
    "the carrying. Start with: carrylens study --out out/quick",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(making.study)
app.command()(making.train)
app.command("import")(exchanging.import_run)
app.command()(exchanging.export)
app.command()(making.handbuilt)
app.command()(inspecting.evaluate)
app.command()(inspecting.certify)
app.command()(inspecting.ask)
app.command()(inspecting.phases)
app.command()(inspecting.mistakes)
app.command()(mechanism.neurons)
app.command()(mechanism.ablate)
app.command()(mechanism.knockouts)
app.command()(mechanism.circuit)
app.command()(mechanism.probes)
app.command()(making.report)

_WRONG_PATH = (
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit 2 for a user's mistake, and 1 for work that failed."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = lambda message, *_, **__: print(
            f"warning: {message}", file=sys.stderr
        )
        try:
            app(arguments, prog_name="carrylens")
        except (InputError, *_WRONG_PATH) as error:
            _fail(error, 2)
        except (DivergedError, StudyError, OSError) as error:
            _fail(error, 1)


def _fail(error: Exception, status: int) -> NoReturn:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(status)
