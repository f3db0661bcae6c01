"""Accuracies and gaps, in the terminal and as a page."""
