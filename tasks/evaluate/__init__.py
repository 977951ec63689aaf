"""Measures the held-out forecasts beside the base rate and persistence."""
