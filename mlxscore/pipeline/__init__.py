"""Drives a design through items, tokens, the engine, the run folder and the report.

Import its modules by name: analysing a run must not bring in MLX.
"""
