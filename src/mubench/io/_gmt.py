"""Read gene sets."""

from mubench._files import FilePath
from mubench.io._sheet import text_lines


def read_gmt(path: FilePath) -> dict[str, list[str]]:
    """Read gene sets from a GMT file, in which a line holds a name, a description and genes, parted by tabs.

    Parameters
    ----------
    path
        The file, which may be compressed.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import mubench as mb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "sets.gmt")).write_text("T cells\\tmarkers\\tCD3E\\tCD2")
    ...     mb.io.read_gmt(path)
    {'T cells': ['CD3E', 'CD2']}
    """  # noqa: D301 (the example needs escapes)
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(text_lines(path, "utf-8-sig"), 1):
        if line.strip() and not line.startswith("#"):
            name, *rest = (field.strip().strip('"') for field in line.split("\t"))
            if len(rest) < 2:
                raise ValueError(f"Line {number} of {path} is no gene set: a name, a description and genes, with tabs.")
            sets[name] = list(dict.fromkeys(filter(None, [*sets.get(name, []), *rest[1:]])))
    if not sets:
        raise ValueError(f"{path} holds no gene set.")
    return sets
