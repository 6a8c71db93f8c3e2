"""Emitters: each turns the schema into the text of a file."""
