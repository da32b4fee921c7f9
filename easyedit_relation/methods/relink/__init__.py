"""Relink. docs/relink.md explains the method; `method` holds its steps."""
