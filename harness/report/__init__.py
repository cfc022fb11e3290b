"""Summaries, terminal tables, figures and pages, from stored results only."""
