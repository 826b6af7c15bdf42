"""What a row of the sweep is made of: a call, its inputs and its peers."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path

from mudata import MuData

import mubench as mb

SMALL, LARGE, WIDE = "small", "large", "wide"
EVERY_SIZE = (SMALL, LARGE, WIDE)


@dataclass(frozen=True)
class Size:
    """The shapes of one size's inputs, their seed, and the folder that holds them."""

    name: str
    cells: int
    genes: int
    peaks: int
    samples: int
    features: tuple[int, int, int]
    seed: int
    folder: Path


def size_named(name, seed, folder):
    shapes = {
        SMALL: (1_200, 2_300, 11_000, 130, (2_900, 2_100, 300)),
        LARGE: (12_000, 2_300, 11_000, 1_300, (2_900, 2_100, 300)),
        WIDE: (1_200, 36_000, 500_000, 130, (50_000, 36_000, 300)),
    }
    return Size(name, *shapes[name], seed + EVERY_SIZE.index(name), Path(folder, f"{name}-{seed}"))


class Input:
    """Decorates `build(size)`. Its result is built once and kept on disk, so that each call gets an untouched copy."""

    def __init__(self, build):
        self.build = build

    def __call__(self, size):
        return pickle.loads(self.prepare(size).read_bytes())

    def __getitem__(self, key):
        return _Part(self, key)

    def prepare(self, size):
        path = size.folder / f"{self.build.__name__}.pickle"
        if not path.exists():
            size.folder.mkdir(parents=True, exist_ok=True)
            _Pickler(saved := io.BytesIO(), 5).dump(self.build(size))
            path.write_bytes(saved.getbuffer())
        return path


class _Pickler(pickle.Pickler):
    def reducer_override(self, value):
        if not isinstance(value, MuData):
            return NotImplemented
        # A MuData cannot be unpickled as it is.
        return _mudata, (dict(value.mod), value.obs, dict(value.obsm), dict(value.uns))


def _mudata(modalities, obs, obsm, uns):
    mdata = MuData(modalities)
    mdata.obs, mdata.uns = obs, uns
    mdata.obsm.update(obsm)
    return mdata


class _Part(Input):
    def __init__(self, whole, key):
        self.whole, self.key, self.prepare = whole, key, whole.prepare

    def __call__(self, size):
        return self.whole(size)[self.key]


@dataclass(frozen=True)
class Call:
    """A function and its arguments, of which any may be an `Input`. It runs at the sizes `slow` only on request."""

    function: Callable
    arguments: tuple = ()
    options: dict = field(default_factory=dict)
    slow: tuple[str, ...] = ()

    def inputs(self):
        return [value for value in (*self.arguments, *self.options.values()) if isinstance(value, Input)]

    def bound(self, size):
        """The call, with fresh inputs of this size."""

        def filled(value):
            return value(size) if isinstance(value, Input) else value

        arguments, options = [*map(filled, self.arguments)], {key: filled(it) for key, it in self.options.items()}
        return lambda: self.function(*arguments, **options)


@dataclass(frozen=True)
class Case:
    """Our call and the peers' by name. A case that `wraps` its peer runs that very library, and cannot beat it."""

    public: str
    variant: str
    ours: Call
    sizes: tuple[str, ...] = (SMALL, LARGE)
    peers: dict[str, Call] = field(default_factory=dict)
    method: tuple[str, str] | None = None
    wraps: bool = False

    @property
    def name(self):
        return f"{self.public}: {self.variant}" if self.variant else self.public

    def named(self, variant):
        return replace(self, variant=variant)

    def wide(self):
        return replace(self, sizes=EVERY_SIZE)

    def slow(self, *sizes):
        return replace(self, ours=replace(self.ours, slow=sizes or EVERY_SIZE))

    def beside(self, name, function, *arguments, slow=(), wraps=False):
        """Add a peer, which by default gets our positional arguments."""
        peer = Call(function, arguments or self.ours.arguments, slow=slow)
        return replace(self, peers=self.peers | {name: peer}, wraps=wraps)


def case(public, *arguments, **options):
    """A call of `mb.<public>`. The name is looked up inside the timed call, where a user pays for its imports too."""

    def call(*arguments, **options):
        result = attrgetter(public)(mb)(*arguments, **options)
        if public.startswith("pl."):
            draw(result.figure)

    return Case(public, "", Call(call, arguments, options))


def draw(figure):
    from matplotlib import pyplot

    figure.canvas.draw()
    pyplot.close("all")
