"""Runs recipes and baselines on the same folds, and ranks them."""
