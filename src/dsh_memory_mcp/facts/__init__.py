"""Facts: short rules and lessons, in the JSONL format of dsh-memory."""
