"""`make test-gpu`: builds offline with this Python's packages, then tests and times a GPU."""
