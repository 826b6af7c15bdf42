"""A sparse matrix on the device, made dense a batch at a time."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseRows:
    """A CSR matrix that compiled code can index: `matrix[rows]` is those rows, dense."""

    values: jax.Array
    columns: jax.Array
    starts: jax.Array
    n_columns: int = field(metadata={"static": True})
    longest: int = field(metadata={"static": True})

    @classmethod
    def of(cls, matrix: csr_array) -> "SparseRows":
        """Copy a matrix without repeated entries to the device."""
        longest = max(int(np.diff(matrix.indptr).max()), 1)
        if matrix.nnz + longest >= 2**31:
            raise ValueError(
                f"Neural methods take at most {2**31:,} non-zero values a matrix; there are {matrix.nnz:,}. "
                "Use fewer cells or features."
            )
        # Every row is read as a window of the longest row's length, so the last one needs room behind it.
        values = np.pad(matrix.data.astype(np.float32, copy=False), (0, longest))
        columns = np.pad(matrix.indices.astype(np.int32, copy=False), (0, longest))
        starts = matrix.indptr.astype(np.int32)
        return cls(jax.device_put(values), jax.device_put(columns), jax.device_put(starts), matrix.shape[1], longest)

    def entries(self, rows: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The columns and values stored in these rows, padded with the column `n_columns` and the value 0."""
        starts = self.starts[rows]
        stored = jnp.arange(self.longest) < (self.starts[rows + 1] - starts)[:, None]

        def windows(flat: jax.Array) -> jax.Array:
            return jax.vmap(lambda start: jax.lax.dynamic_slice_in_dim(flat, start, self.longest))(starts)

        return jnp.where(stored, windows(self.columns), self.n_columns), jnp.where(stored, windows(self.values), 0)

    def sample(self, rows: jax.Array, size: int, offsets: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The columns of `size` evenly spaced entries of each row, and their values scaled to stand for the whole row.

        `offsets` holds a uniform number per row, which makes any sum that is linear in the values unbiased.
        """
        starts = self.starts[rows, None]
        lengths = self.starts[rows + 1, None] - starts
        steps = ((jnp.arange(size) + offsets[:, None]) * (lengths / size)).astype(jnp.int32)
        chosen = starts + jnp.clip(steps, 0, jnp.maximum(lengths - 1, 0))
        return self.columns[chosen], self.values[chosen] * (lengths / size)

    def __getitem__(self, rows: jax.Array) -> jax.Array:
        columns, values = self.entries(rows)
        empty = jnp.zeros((len(rows), self.n_columns), values.dtype)
        return empty.at[jnp.arange(len(rows))[:, None], columns].set(values, mode="drop")
