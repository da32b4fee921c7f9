"""What every method shares: passes, targets, statistics, solves and weight deltas."""
