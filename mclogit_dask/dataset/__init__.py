"""From the user's input to row blocks: validation, statistics and standardising."""
