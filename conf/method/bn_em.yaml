# Ozay et al. 2009: discrete qualities, learnt without labels.
name: bn_em
features: {sources: [shape], squares: true}
fallback_features: [measures, norm]
backend: {name: discrete_network, states: 3, supervised: false, fit: em}
