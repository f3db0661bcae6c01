"""Intervals, bootstraps and tests on plain arrays."""
