"""The `reconciler` command. Heavy modules are imported inside the commands, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

import click

from reconciler.apply import signals
from reconciler.cli.commands import reconciler
from reconciler.errors import ExitCode, ReconcilerError


def main() -> NoReturn:
    # Loading and planning make millions of objects and no garbage, so frequent collections only cost time.
    gc.set_threshold(1_000_000)
    # numpy would start a thread for each core, for linear algebra that planning does not use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # pydantic would search every package for plugins, and show them all that it validates, secrets too.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")
    signals.take_over_process()
    code: int | None = None  # it stays so if click exits by itself, as for shell completion
    # The last exit handler to run. Python would go on to free its objects one by one, of which there may be millions.
    atexit.register(lambda: code is None or _leave(code))
    code = run(sys.argv[1:])
    sys.exit(code)


def run(arguments: list[str]) -> int:
    try:
        return int(reconciler.main(arguments, "reconciler", standalone_mode=False) or ExitCode.OK)
    except click.ClickException as error:
        error.show()  # click would exit with 2, which here means "there are changes"
    except click.Abort:
        click.echo("Interrupted.", err=True)
    except OSError as error:
        click.echo(f"Error: {error}", err=True)
    except ReconcilerError as error:
        from reconciler.report.lines import printable

        with suppress(OSError):
            click.echo(f"Error: {printable(str(error))}", err=True)
        return error.exit_code
    return ExitCode.ERROR


def _leave(code: int) -> NoReturn:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):  # a closed pipe does not change the exit code
            stream.flush()
    os._exit(code)
