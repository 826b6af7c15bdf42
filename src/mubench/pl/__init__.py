"""Plots. Each takes `ax` and returns it, or returns a figure of several panels."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
