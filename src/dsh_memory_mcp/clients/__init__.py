"""Agents as their users run them: config files, hooks and transcripts."""
