"""The ops, one folder for each family."""
