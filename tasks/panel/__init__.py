"""One row per organization and year, with its address and ratios."""
