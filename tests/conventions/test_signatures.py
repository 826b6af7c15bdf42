"""Every public function is called and documented alike."""

import inspect
from collections.abc import Hashable

import pytest

from .calls import ELSEWHERE, FILE_WRITERS, PLAIN, PLOTS, PUBLIC, READERS, STEPS
from .documented import documented_parameters, section

DEFAULTS = {"rna": "rna", "atac": "atac", "layer": None, "rng": 0, "copy": False, "ax": None}

ORDER = ["layer", "rna", "atac", "key_added", "rng", "copy", "ax"]  # all are keyword-only
MISNAMED = {"seed", "random_state", "inplace", "key_add", "rep", "use_layer", "rna_key", "atac_key", "axes", "show"}
OWN_MEANING = {"io.read": {"rna", "atac"}}  # the modalities' files
FIXED_KEYS = {"pp.annotate_genes", "pp.rna_qc", "pp.atac_qc"}  # other functions look for what these write


def faults(name, function):
    """The conventions that a function breaks."""
    space, found = name.partition(".")[0], inspect.signature(function).parameters
    names = list(found)
    shared = [each for each in names if each in ORDER and each not in OWN_MEANING.get(name, ())]
    kept = {
        "positional": sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in found.values()) <= 3,
        "open-ended": all(each.kind is not each.VAR_KEYWORD for each in found.values()),
        "mutable default": all(isinstance(each.default, Hashable) for each in found.values()),
        "misnamed": not MISNAMED & set(names),
        "keyword": all(found[each].kind is inspect.Parameter.KEYWORD_ONLY for each in shared),
        "default": all(found[each].default == DEFAULTS[each] for each in shared if each in DEFAULTS),
        "order": shared == sorted(shared, key=ORDER.index) and not {"copy", "ax"} & set(names[:-1]),
        "data first": space not in ("tl", "get") or names[0] in ("mdata", "data", "spatial"),
        "in place": space != "tl" or "copy" in names,
        "key_added": ("copy" in names) == ("key_added" in names or name in FIXED_KEYS),
        "parameters": space not in ("pp", "tl") or set(documented_parameters(function)) == set(names),
        "stale parameter": set(documented_parameters(function)) <= set(names),
        "example": f"{name}(" in section(function, "Examples"),
    }
    return {rule for rule, holds in kept.items() if not holds}


@pytest.mark.parametrize("name", PUBLIC)
def test_signature_and_docstring(name):
    assert not faults(name, PUBLIC[name])


def test_every_function_has_a_call_in_the_table():
    called = {call.name for call in STEPS + READERS + PLOTS + FILE_WRITERS + PLAIN}
    assert called | ELSEWHERE == set(PUBLIC), "add the function to calls.py"
    in_place = {name for name, function in PUBLIC.items() if "copy" in inspect.signature(function).parameters}
    assert {call.name for call in STEPS} == in_place
    assert {call.name for call in PLOTS} == {name for name in PUBLIC if name.startswith("pl.")}


def test_each_rule_can_be_broken():
    def careless(cells, seed, rng=None, rna=[], *, key_added=None, **more):  # noqa: B006
        """Nothing is right here.

        Parameters
        ----------
        mdata
            Since renamed.
        """

    assert faults("tl.careless", careless) == {
        *("positional", "open-ended", "mutable default", "misnamed", "keyword", "default", "order", "data first"),
        *("in place", "key_added", "parameters", "stale parameter", "example"),
    }
