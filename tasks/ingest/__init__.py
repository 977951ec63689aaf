"""Stages, commits and removes batches of filings."""
