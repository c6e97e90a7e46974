"""Fitting a method, and adapting it to new cameras."""
