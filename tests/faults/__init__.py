"""Runs a replica set of real processes under faults, and checks what its clients were told."""
