"""Input to row blocks, running tasks, map-reduce, retries and checkpoints."""
