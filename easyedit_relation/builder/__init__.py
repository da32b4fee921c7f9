"""Makes relation benchmarks: collect facts, write new relations, filter, and review."""
