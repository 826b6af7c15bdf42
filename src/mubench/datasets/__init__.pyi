from ._simulate import simulate_multiome as simulate_multiome
