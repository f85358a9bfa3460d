"""Fitting each kind of model. `plan` makes the choices, and the other modules carry them out."""
