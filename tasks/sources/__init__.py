"""Discovers and downloads sources."""
