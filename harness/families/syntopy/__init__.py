"""Syntopy: do sister species meet at the same sites?"""
