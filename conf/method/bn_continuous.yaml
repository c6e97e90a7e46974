# Ozay et al. 2009: continuous qualities, labelled by SNMS separation.
name: bn_continuous
features: {sources: [shape], squares: true}
fallback_features: [measures, norm]
backend: {name: continuous_network, fit: mle}
