"""Tokens, the index, vectors and ranking. The only part that knows SQLite."""
