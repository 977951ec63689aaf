"""Fits networks. The only package that imports Keras."""
