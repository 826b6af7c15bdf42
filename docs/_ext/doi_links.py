"""Turn `doi:10.…` in running text into a link, so that the pages and the registry can hold plain citations."""

import re

from docutils import nodes
from sphinx.application import Sphinx

DOI = re.compile(r"doi:(10\.\d+/\S*\w)")


def _link(_: Sphinx, doctree: nodes.document) -> None:
    for text in list(doctree.findall(nodes.Text)):
        if isinstance(text.parent, nodes.paragraph) and len(parts := DOI.split(text.astext())) > 1:
            pieces = [
                nodes.reference("", f"doi:{part}", refuri=f"https://doi.org/{part}") if index % 2 else nodes.Text(part)
                for index, part in enumerate(parts)
            ]
            text.parent.replace(text, pieces)


def setup(app: Sphinx) -> dict[str, bool]:
    """Register with Sphinx."""
    app.connect("doctree-read", _link)
    return {"parallel_read_safe": True}
