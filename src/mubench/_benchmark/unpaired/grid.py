"""Which pipelines to run."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mubench._benchmark.choosing import QUICK_EMBEDDINGS, Methods, listed
from mubench._benchmark.table import Choice
from mubench.methods._embedding import default_linking, linking_steps
from mubench.methods._registry import Method, MethodLike, resolve

STORED = "stored"
"""The linking that is already in the user's object."""

Steps = tuple[MethodLike | None, MethodLike, MethodLike | None]

QUICK_TRANSFERS = ("ot", "knn")


@dataclass(frozen=True)
class Link:
    """A linking: its step, and the method to run, or None for the stored result."""

    step: str
    method: Method | None = None

    @property
    def choice(self) -> Choice:
        """How the table names it."""
        return Choice(STORED) if self.method is None else Choice.of(self.method)


@dataclass(frozen=True)
class Entry:
    """A pipeline of the grid. `transfer_link` is the activity for a transfer that reads one."""

    link: Link | None
    embedding: Method
    transfer: Method | None
    transfer_link: Link | None = None


def build_grid(
    linkings: Methods,
    embeddings: Methods,
    transfers: Methods,
    *,
    pipelines: Sequence[Steps] | None,
    preset: str | None,
    stored: Collection[str],
    task: str = "unpaired",
) -> list[Entry]:
    """The checked pipelines, each once. `stored` names the linking steps whose result the user's object holds."""
    if preset not in (None, "quick", "published"):
        raise ValueError(f"`preset=` must be 'quick' or 'published', not {preset!r}.")
    has_axes = any(axis is not None for axis in (linkings, embeddings, transfers))
    if preset == "published" and has_axes:
        raise ValueError("The published grid is fixed. Add to it with `pipelines=`, or leave `preset=` out.")
    if any(isinstance(steps, str) or len(steps) != 3 for steps in pipelines or ()):
        raise ValueError("Each of `pipelines=` is (linking, embedding, transfer), as in `(None, 'linked_ot', 'ot')`.")
    entries = []
    if preset == "published":
        entries += [_entry(*steps, stored, task) for steps in _published()]
    elif preset or has_axes or pipelines is None:
        entries += _product(linkings, embeddings, transfers, stored, task)
    entries += [_entry(*steps, stored, task) for steps in pipelines or ()]
    if not entries:
        raise ValueError("The grid is empty. Name at least one embedding, or leave the options out for the default.")
    return list({_identity(entry): entry for entry in entries}.values())


def _product(
    linkings: Methods, embeddings: Methods, transfers: Methods, stored: Collection[str], task: str
) -> list[Entry]:
    named = listed(linkings, ())
    offered = [(linking, _links(linking, ("activity", "graph"), stored)) for linking in named]
    entries = []
    for embedding in listed(embeddings, QUICK_EMBEDDINGS[task]):
        steps = linking_steps(resolve(embedding, task).info)
        fitting = [linking for linking, links in offered if any(link.step in steps for link in links)]
        for linking in fitting or [None]:
            entries += [
                _entry(linking, embedding, it, stored, task) for it in listed(transfers, QUICK_TRANSFERS) or [None]
            ]
    return entries


def _published() -> Iterable[Steps]:
    """The 180 pipelines of Naqing, Yuan and Duren 2026 (doi:10.1186/s13059-026-04071-5)."""
    transfers = ("knn", "leiden", "fused_gw", "figr")
    for activity in ("signac", "cicero", "maestro"):
        for name in ("cca", "inmf"):
            defaults: Any = resolve(name, "unpaired").settings
            for n_comps in (15, 30, 45, 60):
                for transfer in (*transfers, "anchors") if name == "cca" else transfers:
                    yield activity, replace(defaults, n_comps=n_comps), transfer
        for name in ("bindsc", "scjoint", "uniport", "simba", "multimap"):
            yield from ((activity, name, transfer) for transfer in transfers)
    for name in ("glue", "scdart", "coupled_nmf"):
        yield from ((name, name, transfer) for transfer in transfers)


def _entry(
    linking: MethodLike | None, embedding: MethodLike, transfer: MethodLike | None, stored: Collection[str], task: str
) -> Entry:
    embedder = resolve(embedding, task)
    link = _link_for(embedder, linking, stored)
    if transfer is None:
        return Entry(link, embedder, None)
    carrier = resolve(transfer, "transfer")
    reader = carrier
    # As in `tl.transfer`, one that takes whatever matrices there are gets an activity if there can be one.
    if "assays" in carrier.info.needs and ("activity" in stored or (link is not None and link.method is not None)):
        reader = replace(carrier, info=replace(carrier.info, needs=("activity",)))
    fits = link is not None and link.step in linking_steps(reader.info)
    return Entry(link, embedder, carrier, link if fits else _link_for(reader, None, stored))


def _link_for(method: Method, linking: MethodLike | None, stored: Collection[str]) -> Link | None:
    """As in `tl.unpaired_embed`: the linking named, else a stored one, else the method's default."""
    if not (steps := linking_steps(method.info)):
        if linking is not None:
            raise ValueError(f"{method.info.name!r} uses no links between peaks and genes. Give None as its linking.")
        return None
    if linking is None:
        linking = STORED if set(steps) & set(stored) else default_linking(method.info)
    return _links(linking, steps, stored)[0]


def _links(linking: MethodLike, steps: Sequence[str], stored: Collection[str]) -> list[Link]:
    if linking != STORED:
        method = resolve(linking, *steps)
        return [Link(method.info.step, method)]
    if not (links := [Link(step) for step in steps if step in stored]):
        raise ValueError(f"No {' or '.join(steps)} is stored. Run `mb.tl.gene_activity`, or name a linking method.")
    return links


def _identity(entry: Entry) -> tuple[Any, ...]:
    return entry.link and entry.link.choice, Choice.of(entry.embedding), entry.transfer and Choice.of(entry.transfer)
