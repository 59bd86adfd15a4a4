"""Discriminative models on the active basis's maps: a classifier of crops, and a trained detector."""
