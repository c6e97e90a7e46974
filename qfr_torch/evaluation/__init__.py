"""Metrics, protocols and their results."""
