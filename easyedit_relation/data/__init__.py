"""Typed records, and one reader for each file format."""
