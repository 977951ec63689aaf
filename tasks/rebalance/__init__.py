"""Splits rows into folds, and resamples or weights the training classes."""
