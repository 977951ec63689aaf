"""Answers questions from published results: scores, profiles, portfolios and scenarios."""
