"""Infini Stack beside its peers and the machine's limits. `make bench` runs it."""
