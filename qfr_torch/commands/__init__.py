"""One module for each ``qfr`` command."""
