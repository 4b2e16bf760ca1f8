"""Build against the user's MPI, and record its programs and its network."""
