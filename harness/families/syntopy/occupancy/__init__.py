"""Syntopy from repeat visits, where a species that is present may be missed."""
