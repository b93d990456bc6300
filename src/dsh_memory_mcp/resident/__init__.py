"""One background process for each user's home, and the ways to it.

All but `service` is loaded by every window and at every prompt, so it imports little: not even pathlib or typing.
"""
