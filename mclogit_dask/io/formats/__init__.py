"""A module for each file format. `registry` lists them, and says how to add one."""
