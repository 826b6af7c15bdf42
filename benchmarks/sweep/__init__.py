"""The cases that `run.py` times: a module for each area, with a list `CASES`."""

from importlib import import_module

AREAS = ("commands", "cells", "methods", "scores", "cohorts", "files", "figures")
DOWNLOADS = ("genes", "pbmc3k_multiome", "pbmc3k_fragments", "pbmc10k_multiome", "pbmc10k_fragments")
"""The functions of `datasets` that have no case, as their time is the network's."""


def cases(area):
    return {case.name: case for case in import_module(f"sweep.{area}").CASES}
