"""The web panel. Its pages call the same functions as the command line, and hold no logic of their own."""
