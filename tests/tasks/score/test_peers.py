import numpy as np
import pandas as pd
import pytest

from pulse990.schemas.columns import DISPLAYED_RATIOS
from pulse990.tasks.model.peers import RATIOS, PeerGroups

FOOD_BANK = {
    **dict.fromkeys(DISPLAYED_RATIOS, 1.0),
    **{"name": "Example", "city": None, "state": "WA", "year": 2023, "annual_revenue": 500_000},
    **{"subsection": 3, "ntee": "K31", "final_return": False, "revoked": False},
    **{"contribution_share": 0.9, "program_revenue_share": 0.1, "investment_share": 0.0},
}
SIZE = "revenue $200,000–$1M"


def build_organizations(*groups):
    table = pd.DataFrame([FOOD_BANK | fields for count, fields in groups for _ in range(count)])
    return table.assign(ein=[f"{index:09}" for index in table.index]).astype({"subsection": float})


@pytest.mark.parametrize(
    ("own", "others", "expected"),
    [
        ({}, {}, f"charities, NTEE K31, {SIZE}, in WA"),
        ({"subsection": None}, {}, f"charities, NTEE K31, {SIZE}, in WA"),
        ({}, {"state": "OR"}, f"charities, NTEE K31, {SIZE}"),
        ({}, {"ntee": "K34"}, f"charities, NTEE K3x, {SIZE}"),
        ({"ntee": "K"}, {}, f"charities, NTEE major group K, {SIZE}, in WA"),
        ({}, {"ntee": "P20"}, f"charities, Human services, {SIZE}"),
        ({"ntee": None}, {}, f"charities, funded mostly by contributions, {SIZE}, in WA"),
        ({"ntee": "Z99", "contribution_share": 0.3}, {}, f"charities, {SIZE}"),
        ({}, {"annual_revenue": 10**8}, "charities"),
        ({"subsection": 14}, {"subsection": 6}, f"organizations other than charities, {SIZE}"),
    ],
)
def test_group_widens_until_it_has_twenty_members(own, others, expected):
    organizations = build_organizations((1, own), (19, others))
    group = PeerGroups.build(organizations, 2023).assign_groups(organizations).iloc[0]
    assert (group.group, group["count"]) == (expected, 20)


def test_credit_unions_and_inactive_organizations_are_not_peers_of_a_charity():
    excluded = [{"subsection": 14}, {"final_return": True}, {"revoked": True}, {"year": 2015}]
    organizations = build_organizations((6, {}), *((30, {"leverage": 9} | f) for f in excluded))
    ((_, comparison),) = PeerGroups.build(organizations, 2023).compare(organizations[:1])
    assert (comparison.count, comparison.medians["leverage"]) == (6, 1)
    assert comparison.nearest_indices == [1, 2, 3, 4, 5]


def test_median_percentile_and_nearest_peers(tmp_path):
    organizations = build_organizations((21, {})).assign(
        leverage=np.arange(21.0), annual_revenue=300_000 + 10_000 * np.arange(21), margin=np.nan
    )
    PeerGroups.build(organizations, 2023).save(tmp_path)
    comparison = dict(PeerGroups.load(tmp_path).compare(organizations))["000000015"]
    assert (comparison.medians["leverage"], comparison.percentiles["leverage"]) == (10, 75)
    assert comparison.percentiles["months_of_cash"] == 50 and np.isnan(comparison.medians["margin"])
    assert sorted(comparison.nearest_indices) == [*range(10, 15), *range(16, 21)]
    assert set(DISPLAYED_RATIOS) <= set(RATIOS)
