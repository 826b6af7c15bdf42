"""Make the method tables and the API reference from the package itself, so that neither can fall behind."""

import inspect
import shutil
from importlib import import_module
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from mubench.methods._registry import MethodInfo, registered, steps

NAMESPACES = ["pp", "tl", "pl", "get", "io", "metrics", "datasets", "methods"]


class MethodTable(SphinxDirective):
    """The methods of one step."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        """Render the table."""
        rows = ["| Method | Needs | When to choose it | Source, and where ours departs |", "|---|---|---|---|"]
        rows += [_row(info) for info in registered(self.arguments[0])]
        return self.parse_text_to_nodes("\n".join(rows))


def _row(info: MethodInfo) -> str:
    settings = f"mubench.methods.{info.step}.{info.implementation.__name__}"
    needs = [*info.needs]
    needs += [f"the `{info.extra}` extra"] if info.extra else []
    needs += [f"at most {info.max_cells:,} cells"] if info.max_cells else []
    source = f"{info.citation or 'mubench'}. {info.departs}"
    cells = [f"{{class}}`{info.name} <{settings}>`", ", ".join(needs), info.use_when, source]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _write_api(app: Sphinx) -> None:
    folder = Path(app.srcdir) / "generated"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for namespace in [*NAMESPACES, *(f"methods.{step}" for step in steps())]:
        module = import_module(f"mubench.{namespace}")
        members = {name: getattr(module, name) for name in module.__all__ if callable(getattr(module, name))}
        title = f"mb.{namespace}"
        lines = [title, "=" * len(title), "", f".. automodule:: {module.__name__}", "", ".. autosummary::", ""]
        lines += [f"   {name}" for name in members]
        for name, member in members.items():
            lines += ["", f".. {'autoclass' if inspect.isclass(member) else 'autofunction'}:: {name}"]
            lines += ["   :members:"] if namespace == "methods" and inspect.isclass(member) else []
        (folder / f"{namespace}.rst").write_text("\n".join(lines) + "\n")


def setup(app: Sphinx) -> dict[str, bool]:
    """Register with Sphinx."""
    app.add_directive("method-table", MethodTable)
    app.connect("builder-inited", _write_api, priority=100)
    return {"parallel_read_safe": True}
