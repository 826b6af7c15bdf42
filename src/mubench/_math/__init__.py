"""Numerical building blocks that every method shares."""
