"""The tables of methods and their citations, made from the registry so that they cannot fall behind."""

from collections import defaultdict

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from mubench.methods._registry import NEEDS, MethodInfo, registered, steps

OURS = ("", "mubench")


def settings_class(info: MethodInfo) -> str:
    """The public name of a method's class."""
    return f"mubench.methods.{info.step}.{info.implementation.__name__}"


def needs(info: MethodInfo) -> str:
    """What a method asks of the data and the installation, in sentences."""
    wanted = [NEEDS[need] for need in info.needs] + ([f"the `{info.extra}` extra"] if info.extra else [])
    sentences = [f"Needs {'; '.join(wanted)}."] if wanted else []
    rows = "samples" if info.step == "bulk" else "cells a modality"
    return " ".join(sentences + ([f"Takes at most {info.max_cells:,} {rows}."] if info.max_cells else []))


class MethodTable(SphinxDirective):
    """The methods of one step."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        """Render the table."""
        lines = ["```{list-table}", ":header-rows: 1", ":class: methods", ""]
        lines += ["* - Method", "  - When to choose it; its source, and where ours departs"]
        for info in registered(self.arguments[0]):
            lines += [f"* - {{class}}`{info.name} <{settings_class(info)}>`"]
            lines += [f"  - {info.use_when}" + (f" *{needs(info)}*" if needs(info) else "")]
            lines += [] if info.citation in OURS else ["", f"    {info.citation}. {info.departs}"]
        return self.parse_text_to_nodes("\n".join([*lines, "```"]))


class MethodCitations(SphinxDirective):
    """Each publication, with the methods that follow it."""

    def run(self) -> list[nodes.Node]:
        """Render the table."""
        citing = defaultdict(list)
        for step in steps():
            for info in registered(step):
                if info.citation not in OURS:
                    citing[info.citation].append(f"{{class}}`{info.name} <{settings_class(info)}>` ({step})")
        rows = sorted(f"| {', '.join(methods)} | {citation} |" for citation, methods in citing.items())
        return self.parse_text_to_nodes("\n".join(["| Method (step) | Publication |", "|---|---|", *rows]))


def setup(app: Sphinx) -> dict[str, bool]:
    """Register with Sphinx."""
    app.add_directive("method-table", MethodTable)
    app.add_directive("method-citations", MethodCitations)
    return {"parallel_read_safe": True}
