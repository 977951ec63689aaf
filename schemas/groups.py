"""The sectors and sizes by which organizations are compared."""

UNKNOWN = "Unknown"

# A major group or a code (`B`, `B29`, `B112`), in version 2's wrapping (`EDU-B29-RG`) or before
# a description (`B29 - Charter schools`).
NTEE_PATTERN = r"^\s*(?:[A-Z]{3}-)?([A-Z](?:\d[0-9A-Z]{0,3})?)(?:-[A-Z]{2}|\s*:.*|\s+[-–(].*)?\s*$"

# NTEE's major groups, aggregated as NCCS does.
SECTORS = {
    letter: sector
    for letters, sector in {
        "A": "Arts and culture",
        "B": "Education",
        "CD": "Environment and animals",
        "EFGH": "Health",
        "IJKLMNOP": "Human services",
        "Q": "International",
        "RSTUVW": "Public benefit",
        "X": "Religion",
        "Y": "Mutual benefit",
    }.items()
    for letter in letters
}

# The label of each annual revenue band, by its inclusive lower bound.
SIZES = {
    float("-inf"): "Under $50,000",
    50_000: "$50,000–$200,000",
    200_000: "$200,000–$1M",
    1_000_000: "$1M–$10M",
    10_000_000: "$10M and over",
}
