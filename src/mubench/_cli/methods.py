"""`mubench methods`."""

import textwrap
from typing import Annotated

import typer

import mubench as mb


def methods(step: Annotated[str | None, typer.Argument(help="Only this step, such as unpaired.")] = None) -> None:
    """List the methods of each step, and when to use them."""
    for name, table in mb.methods.available(step).groupby("step"):
        typer.echo(name)
        for method, use_when in zip(table["name"], table["use_when"], strict=True):
            typer.echo(textwrap.fill(f"  {method:<14}{use_when}", width=100, subsequent_indent=" " * 16))
