# Ozay et al. 2009: bn_discrete on appearance features.
name: bn_appearance
features: {sources: [appearance]}
backend: {name: discrete_network, states: 3, fit: mle}
