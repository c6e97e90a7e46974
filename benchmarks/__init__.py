"""Speed and memory, as ratios to a peer in the same run. ``python -m benchmarks --help`` says how to run them."""
