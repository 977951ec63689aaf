"""Predicts with a fitted model, without TensorFlow."""
