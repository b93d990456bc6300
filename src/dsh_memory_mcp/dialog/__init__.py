"""Dialog: captured turns, one JSON line each."""
