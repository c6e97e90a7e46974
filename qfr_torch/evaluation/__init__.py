"""Protocols, and what methods achieve under them."""
