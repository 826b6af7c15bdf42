"""Read a long, compressed HDF5 array quickly. HDF5 itself inflates it on one core, with the slower zlib."""

from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from mubench._math.blocks import map_blocks, row_blocks

_SHUFFLED_GZIP = [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE]


def read_vector(dataset: h5py.Dataset, dtype: Any) -> np.ndarray:
    """A one-dimensional dataset as `dtype`. It is quick if the bytes were shuffled and gzipped, as by Cell Ranger."""
    settings = dataset.id.get_create_plist()
    chunks: list[Any] = []
    if [settings.get_filter(number)[0] for number in range(settings.get_nfilters())] == _SHUFFLED_GZIP:
        dataset.id.chunk_iter(chunks.append)
    if not chunks or any(chunk.filter_mask for chunk in chunks) or len(chunks) * dataset.chunks[0] < len(dataset):
        return dataset[()].astype(dtype, copy=False)
    values, (length,), stored, read = np.empty(len(dataset), dtype), dataset.chunks, dataset.dtype, dataset.id

    def inflate(some: slice) -> None:
        unshuffled, used = np.zeros((length, stored.itemsize), np.uint8), np.zeros(stored.itemsize, bool)
        for chunk in chunks[some]:
            inflated = isal_zlib.decompress(read.read_direct_chunk(chunk.chunk_offset)[1], bufsize=unshuffled.size)
            planes = np.frombuffer(inflated, np.uint8).reshape(stored.itemsize, length)
            used |= planes.max(axis=1) > 0  # the high bytes seldom are
            for byte in np.flatnonzero(used):
                unshuffled[:, byte] = planes[byte]
            target = values[chunk.chunk_offset[0] :][:length]
            target[:] = unshuffled.view(stored)[: len(target), 0]

    map_blocks(inflate, row_blocks(len(chunks), length))
    return values
