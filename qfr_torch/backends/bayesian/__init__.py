"""The Bayesian network of Ozay et al. 2009, with discrete or continuous qualities."""
