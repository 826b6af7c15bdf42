"""Read and write the user's object, on behalf of the public functions."""
