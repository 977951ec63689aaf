"""Converts the bytes of returns and tables to Arrow."""
