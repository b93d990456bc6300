"""Shared ground: errors, time, places, projects, files and locks, settings, masking, history and the log."""
