"""DOGE and its baselines, each a loss on one Hugging Face `Trainer`."""
