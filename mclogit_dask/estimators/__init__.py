"""The scikit-learn face: validate, delegate, predict."""
