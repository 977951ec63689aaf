"""Finds regions by name, and the organizations in them."""
