"""Readers, one for each format, and the synthetic faces."""
