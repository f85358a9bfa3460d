"""Any model to and from the model file."""
