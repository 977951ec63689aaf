"""A region's scores and its HTML report."""
