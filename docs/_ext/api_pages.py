"""The API reference and the list of stored keys, made from the docstrings in the order of api.toml."""

import inspect
import re
import tomllib
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from textwrap import indent
from typing import Any

from docutils import nodes
from numpy.typing import ArrayLike
from registry_pages import OURS, needs, settings_class
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective
from sphinx.util.typing import stringify_annotation

from mubench.methods._registry import MethodInfo, registered, steps

GROUPS: dict[str, dict[str, list[str]]] = tomllib.loads((Path(__file__).parents[1] / "api.toml").read_text())
STEPS = {
    "activity": ("Gene activity", "gene_activity(mdata, {})"),
    "graph": ("Peak-gene graphs", "feature_graph(mdata, {})"),
    "unpaired": ("Unpaired embeddings", "unpaired_embed(mdata, {})"),
    "transfer": ("Label transfers", 'transfer(mdata, "cell_type", {})'),
    "paired": ("Paired embeddings", "paired_embed(mdata, {})"),
    "mosaic": ("Mosaic embeddings", "mosaic_embed(mdata, {})"),
    "batch": ("Batch correction", 'batch_embed(adata, "batch", {})'),
    "bulk": ("Bulk factors", "factorize(mdata, {})"),
}
RETURNS = re.compile(r"^Returns\n-+\n(.*?)(?=^\w[\w ]*\n---+$|\Z)", re.MULTILINE | re.DOTALL)
IN_PLACE = re.compile(r"None, or the copy[^.]*\.\s*")


def _heading(text: str, line: str) -> str:
    return f"{text}\n{line * len(text)}\n"


def _group(title: str, names: list[str]) -> str:
    listed = "".join(f"   {name.split('.', 2)[2]}\n" for name in names)  # relative to the namespace
    return f"{_heading(title, '-')}\n.. autosummary::\n   :toctree:\n   :signatures: none\n\n{listed}"


def _object_page(name: str) -> str:
    module, _, short = name.rpartition(".")
    member = getattr(import_module(module), short)
    kind = "autoclass" if inspect.isclass(member) else "autofunction"
    members = "   :members:\n" if inspect.isclass(member) else ""
    title = _heading(name.replace("mubench", "mb", 1), "=")
    return f"{title}\n.. currentmodule:: {module}\n\n.. {kind}:: {short}\n{members}"


def _method_page(info: MethodInfo) -> str:
    call, name = f"mb.tl.{STEPS[info.step][1]}", settings_class(info)
    example = [call.format(f'"{info.name}"'), call.format(f"{name.replace('mubench', 'mb', 1)}(...)")]
    facts = {"When to choose it": info.use_when, "Requirements": needs(info)}
    facts |= {} if info.citation in OURS else {"Source": info.citation, "Where ours departs": info.departs}
    listed = "".join(f"{title}\n   {text}\n\n" for title, text in facts.items() if text)
    code = indent("\n".join(example), "   ")
    return f"{_object_page(name)}\n{listed}.. rubric:: By name, or with settings\n\n.. code-block:: python\n\n{code}\n"


def _pages() -> Iterator[tuple[str, str]]:
    for namespace, groups in GROUPS.items():
        module = import_module(f"mubench.{namespace}")
        public = {name for name in module.__all__ if callable(getattr(module, name))}
        if missing := public.difference(*groups.values()):
            logging.getLogger(__name__).warning("Add %s to [%s] in docs/api.toml", sorted(missing), namespace)
        parts = [_heading(f"mb.{namespace}", "="), f".. automodule:: {module.__name__}\n"]
        for title, names in groups.items():
            full = [f"{module.__name__}.{name}" for name in names]
            parts.append(_group(title, full))
            yield from ((name, _object_page(name)) for name in full)
        if namespace == "methods":
            for step in sorted(steps(), key=list(STEPS).index):
                parts.append(_group(STEPS[step][0], [settings_class(info) for info in registered(step)]))
                yield from ((settings_class(info), _method_page(info)) for info in registered(step))
        yield namespace, "\n".join(parts)


def _write_pages(app: Sphinx) -> None:
    folder, pages = Path(app.srcdir) / "generated", dict(_pages())
    folder.mkdir(exist_ok=True)
    for path in folder.glob("*.rst"):
        if path.stem not in pages:
            path.unlink()
    for name, text in pages.items():
        path = folder / f"{name}.rst"
        if not path.exists() or path.read_text("utf-8") != text:  # Sphinx reads again whatever was touched
            path.write_text(text, "utf-8")


def _fields_as_parameters(_app: Sphinx, what: str, _name: str, _member: Any, _options: Any, lines: list[str]) -> None:
    """A dataclass's fields are its parameters. Napoleon garbles attributes that share a description."""
    if what == "class" and "Attributes" in lines:
        lines[lines.index("Attributes")] = "Parameters"


def _shorten_types(app: Sphinx, *_: Any) -> None:
    """Put the name `ArrayLike` back in place of the long union of NumPy's private types that it stands for."""
    union = stringify_annotation(ArrayLike, "smart")
    for types in app.env.current_document.autodoc_annotations.values():
        types.update({name: text.replace(union, "ArrayLike") for name, text in types.items()})


def _draw_examples(app: Sphinx, _what: str, name: str, _member: Any, _options: Any, lines: list[str]) -> None:
    """Show the figure that each plot's example draws, if the notebooks are executed too."""
    if name.startswith("mubench.pl.") and "Examples" in lines and app.config.nb_execution_mode != "off":
        start = lines.index("Examples") + 2
        lines[start:] = [".. plot::", "", *(f"   {line}" for line in lines[start:])]


class StoredKeys(SphinxDirective):
    """What the functions of `pp` and `tl` write, from the Returns sections of their docstrings."""

    def run(self) -> list[nodes.Node]:
        """Render a section for each task."""
        lines = []
        for namespace in ("pp", "tl"):
            for title, names in GROUPS[namespace].items():
                entries = [entry for name in names if (entry := _stored_by(f"mubench.{namespace}", name))]
                lines += [f"## {title}", *entries] if entries else []
        return self.parse_text_to_nodes("\n\n".join(lines), allow_section_headings=True)


def _stored_by(module: str, name: str) -> str | None:
    function = getattr(import_module(module), name)
    returns = RETURNS.search(inspect.getdoc(function) or "")
    if not returns or not IN_PLACE.match(returns[1]):
        return None
    text = IN_PLACE.sub("", returns[1], count=1).removeprefix("Writes:").strip()
    if (key := inspect.signature(function).parameters.get("key_added")) and key.default:
        text = text.replace("[key_added]", f'["{key.default}"]')
        text = re.sub(r'f("[^"]*)\{key_added\}', rf"\g<1>{key.default}", text)
    term = f":func:`{module.replace('mubench', 'mb')}.{name} <{module}.{name}>`"
    return f"```{{eval-rst}}\n.. currentmodule:: {module}\n\n{term}\n{indent(text, '   ')}\n```"


def setup(app: Sphinx) -> dict[str, bool]:
    """Register with Sphinx."""
    app.add_directive("stored-keys", StoredKeys)
    app.connect("builder-inited", _write_pages, priority=100)
    for rewrite in (_fields_as_parameters, _draw_examples):
        app.connect("autodoc-process-docstring", rewrite, priority=100)  # before napoleon
    app.connect("object-description-transform", _shorten_types, priority=100)  # before the types are written
    return {"parallel_read_safe": True}
