"""A fitted method: its stages joined, the loops that score and search with them, and its files."""
