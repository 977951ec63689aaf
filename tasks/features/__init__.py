"""Derives features and labels from the panel."""
