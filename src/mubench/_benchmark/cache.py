"""Finished jobs on disk: one file each, named by the digest of all that it depends on."""

import os
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from scipy.sparse import csr_array, issparse

from mubench._benchmark.jobs import OK, Job, Outcome
from mubench._files import FilePath, atomic_path
from mubench._log import logger

_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


class Cache:
    """A folder of results. Failures are not kept, so the next run tries them again."""

    def __init__(self, folder: FilePath) -> None:
        self.folder = Path(folder).expanduser()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"Cannot use {folder} as the cache: {error.strerror}. Name a folder.") from error
        if not os.access(self.folder, os.W_OK):
            raise ValueError(f"Cannot write to the cache {folder}: permission is denied. Choose another folder.")

    def load(self, job: Job) -> Outcome | None:
        """The job's outcome, with the time and memory that it first took; None if it has to run."""
        path = self._path(job)
        if not path.exists():
            return None
        try:
            with path.open("rb") as file:
                stored = dict(np.load(file, allow_pickle=False))
            seconds, memory_mb = stored.pop("/cost")
        except (BadZipFile, EOFError, KeyError, ValueError):
            logger.warning("%s is damaged, so %s runs again", path, job.name)
            return None
        for name in [key.removesuffix("/indptr") for key in stored if key.endswith("/indptr")]:
            *arrays, shape = (stored.pop(f"{name}/{part}") for part in _SPARSE_PARTS)
            stored[name] = csr_array(tuple(arrays), shape=tuple(shape.tolist()))
        return Outcome(OK, "", stored, float(seconds), float(memory_mb))

    def save(self, job: Job, outcome: Outcome) -> None:
        """Keep a complete outcome."""
        if outcome.status != OK or outcome.partial:
            return
        arrays: dict = {"/cost": [outcome.seconds, outcome.memory_mb]}
        for name, value in outcome.value.items():
            arrays |= {f"{name}/{p}": getattr(value, p) for p in _SPARSE_PARTS} if issparse(value) else {name: value}
        with atomic_path(self._path(job)) as temporary:
            np.savez(temporary, **arrays)

    def _path(self, job: Job) -> Path:
        return self.folder / f"{job.key}.npz"
