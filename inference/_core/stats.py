"""The columns of a Hamiltonian kernel's sample stats. Importing `nuts` compiles it, so they stand apart."""

# Of a draw: its log density, its last transition's acceptance rate and divergence, and all its steps.
LP, ACCEPTANCE, DIVERGING, STEPS = STATS = tuple(range(4))
