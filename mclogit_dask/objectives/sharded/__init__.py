"""A softmax whose classes are cut into shards, each with a solver of its own. Only values per row join them."""
