import pandas as pd
import pytest

from pulse990.tasks.panel.current import get_current_panel
from pulse990.tasks.score.descriptions import describe_organizations
from pulse990.tasks.storage.workspace import get_table_path
from tests.support import build_return_xml, ingest_paths, write_archive

LARGE = {"revenue": 9_000_000, "expenses": 8_000_000, "cash": 10**6}
DEFICIT = {"revenue": 800, "expenses": 900}


@pytest.mark.parametrize(
    ("fields", "column", "expected"),
    [
        (LARGE | {"name": "Example Hospital"}, "kind", "hospital"),
        (LARGE | {"name": "Example Hospital Foundation"}, "kind", ""),
        (LARGE | {"name": "Example College"}, "kind", "university"),
        ({"name": "College Bound Kids"}, "kind", ""),
        ({"name": "Example Apartments", "property": 400}, "kind", "housing project"),
        ({"subsection": 6}, "kind", "501(c)(6)"),
        ({"group_return": True}, "kind", "group return"),
        ({"revenue": 50_000}, "size", "$50,000–$200,000"),
        (DEFICIT | {"depreciation": 101}, "tags", "deficit smaller than depreciation"),
        (DEFICIT | {"assets": 1000}, "tags", "deficit covered by reserves"),
        (
            DEFICIT | {"prior_contributions": 5000, "prior_revenue": 5000, "prior_expenses": 900},
            "tags",
            "deficit follows a one-off gift",
        ),
        ({"cash": 10}, "tags", "surplus with little cash"),
        ({"cash": 100}, "tags", ""),
    ],
)
def test_describe_organizations(workspace, tmp_path, fields, column, expected):
    ingest_paths(workspace, write_archive(tmp_path / "a.zip", [build_return_xml(**fields)]))
    organizations = pd.read_parquet(get_table_path(get_current_panel(workspace), "organizations"))
    assert describe_organizations(organizations)[column].item() == expected
