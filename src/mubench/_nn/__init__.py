"""JAX layers, count likelihoods, sparse batches and the one training loop."""
