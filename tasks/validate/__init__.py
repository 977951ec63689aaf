"""Checks a staged batch with Great Expectations."""
