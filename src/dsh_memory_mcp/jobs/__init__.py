"""Dream, schedule, and the model's jobs. They write memory only through the core."""
