"""ICE, in-context editing, and the plain fine-tuning that it is compared with."""
