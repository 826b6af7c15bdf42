"""Intervals, peak names, annotation and fragments. Coordinates are 0-based and half-open throughout."""
