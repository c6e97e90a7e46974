"""What the package works on, in memory: samples, a black box's scores, templates, and the trials among them."""
