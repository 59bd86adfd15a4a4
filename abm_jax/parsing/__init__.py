"""Image parsing by data-driven MCMC: regions and objects compete to explain a photograph's pixels."""

from abm_jax.parsing.candidates import Candidate, Proposer
from abm_jax.parsing.picture import Picture, prepare

__all__ = ["Candidate", "Picture", "Proposer", "prepare"]
