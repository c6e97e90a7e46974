"""Fitting a method, with Lightning."""
