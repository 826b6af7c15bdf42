"""The `mubench` command. Its modules import heavy libraries only inside a command, so that `--help` is quick."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

import mubench
from mubench._cli.benchmark import benchmark
from mubench._cli.demo import demo
from mubench._cli.gaudi import gaudi
from mubench._cli.integrate import integrate
from mubench._cli.methods import methods

# Messages name Python keywords; these are the same choices on the command line.
_OPTIONS = {
    "call `mb.pp.annotate_genes` with": "pass",
    "`check_build=False`": "--no-check-build",
    "`layer=`": "--layer",
    "Run `mb.pp.annotate_genes(mdata, 'genes.gtf.gz')` first": "Pass --genes",
    "`batch_key=`": "--batch-key",
    "`label_key=`": "--label-key",
    "`linking=`": "--linking",
    "`sample_key=`": "--sample-key",
    "`samples_in=`": "--samples-in",
    "`decimal=`": "--decimal",
    "`encoding=`": "--encoding",
    "with `omics=`": "of the command",
    "`barcode_key=`": "--barcode-key",
    "the keywords `rna=` and `atac=`": "--rna-modality and --atac-modality",
}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for _command in (demo, integrate, benchmark, gaudi, methods):
    app.command()(_command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"mubench {mubench.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Integrate single-cell RNA and ATAC data, and benchmark every way of doing so."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit. An error is one line and status 1, unless `MUBENCH_DEBUG` is set."""
    os.environ.setdefault("MPLBACKEND", "agg")
    try:
        with _messages_shown():
            app(arguments, prog_name="mubench")
    except Exception as error:
        if os.environ.get("MUBENCH_DEBUG"):
            raise
        expected = isinstance(error, ValueError | OSError | ImportError)
        _say("error", error if expected else f"{type(error).__name__}: {error} (MUBENCH_DEBUG=1 shows where)")
        sys.exit(1)


def _say(kind: str, message: object) -> None:
    from tqdm import tqdm

    text = " ".join(str(message).split())
    for keyword, option in _OPTIONS.items():
        text = text.replace(keyword, option)
    tqdm.write(text if kind == "info" else f"{kind}: {text}", file=sys.stderr)  # above any progress bar


class _Echo(logging.Handler):
    """Shows each message once: input is checked early and read again later, and both steps report on it."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.seen:
            self.seen.add(message)
            _say(record.levelname.lower(), message)


@contextmanager
def _messages_shown() -> Iterator[None]:
    """Show the package's log and all warnings that concern a user, as plain lines on standard error."""
    logger, handler = logging.getLogger("mubench"), _Echo()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # addressed to programmers
            warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
