"""The markers that distinguish simulated filings from real ones."""

EIN_PREFIX = "00"
NAME_MARK = "Simulated"
