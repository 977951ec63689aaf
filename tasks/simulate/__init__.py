"""Simulated organizations, written in the IRS's formats."""
