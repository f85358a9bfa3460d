"""Reading and writing tables; generated data."""
