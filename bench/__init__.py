"""Benchmarks, and the torch reference that the tests use as their oracle."""
