"""Learning templates. Every learner ends in the one weighted shared sketch, `supervised.sketch_maps`."""
