"""Consolidation: turning dialog into notes, and when to do it."""
