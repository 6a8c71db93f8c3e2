"""The public surface, read from the installed package and compared with `records/`."""
