"""Link peaks to genes while a large peak matrix stays where it is."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from mudata import MuData
from scipy.sparse import csr_array

from mubench._access.linking import read_linking_data
from mubench._access.stream import AssayStream
from mubench.methods._assay import Assay
from mubench.methods._linking import LinkingData

Result = TypeVar("Result")


def open_linking_data(mdata: MuData, rna: str, atac: AssayStream, **fragment_files: Any) -> LinkingData:
    """`read_linking_data` for a stream. It is loaded only if a method asks for `atac` or `peak_signal()`."""
    checked = read_linking_data(mdata, rna, atac.glimpse, **fragment_files)
    return checked if checked.n_cells == atac.n_cells else _Streamed(checked, atac)


class _Streamed(LinkingData):
    _stream: AssayStream

    def __init__(self, checked: LinkingData, stream: AssayStream) -> None:
        vars(self).update({name: value for name, value in vars(checked).items() if name != "atac"}, _stream=stream)

    @cached_property
    def atac(self) -> Assay:
        return self._stream.load()

    @property
    def n_cells(self) -> int:
        return self._stream.n_cells

    def map_signal(self, work: Callable[[csr_array], Result]) -> Iterator[Result]:
        self._stream.glimpse.require("counts", "linear")
        return self._stream.map(lambda block, _: work(block.values))
