"""Notes on what makes an organization's filed figures unusual or unreliable."""

from collections.abc import Callable, Iterable, Iterator
from statistics import median

from pulse990.schemas.fields import FULL_YEAR_DAYS
from pulse990.tasks.score.records import Record

STATUS_NOTES = {
    "final": "It has filed a final return.",
    "revoked": "The IRS has revoked its tax exemption.",
    "overdue": "Its next filing is overdue in the lake: it may have closed, merged or shrunk.",
}

# Older years than these do not reach the model's inputs.
_RECENT_YEAR_COUNT = 5
# A gift is one-off if contributions exceed this multiple of the other years' median,
_GIFT_MULTIPLE = 2.5
# and the excess is at least this share of the year's revenue.
_MIN_GIFT_SHARE = 0.25
# As a share of opening net assets or of expenses, whichever is larger.
_MAX_UNEXPLAINED_CHANGE = 0.1


def list_quality_notes(organization: Record, history: list[Record]) -> list[str]:
    return list(_iterate_notes(organization, history[-_RECENT_YEAR_COUNT:]))


def _iterate_notes(organization: Record, years: list[Record]) -> Iterator[str]:
    def format_years(predicate: Callable[[Record], bool]) -> str:
        return _join_years(row["year"] for row in years if predicate(row))

    latest = years[-1]
    if note := STATUS_NOTES.get(organization["status"]):
        yield note
    if latest["year"] > organization["year"]:
        yield f"The filing for {latest['year']} is newer than this forecast. The next run uses it."
    for row in years:
        if row["period_days"] and row["period_days"] < FULL_YEAR_DAYS:
            yield (
                f"{row['year']} is a short year of {row['period_days']} days. Ratios and forecasts "
                "scale its revenue and expenses to a full year."
            )
    if mismatched := format_years(lambda row: row["balance_mismatch"]):
        yield (
            f"Net assets do not reconcile in {mismatched}: the filed amount differs from assets "
            "less liabilities, which is what is shown."
        )
    if len(years) > 1 and (previous := years[-2])["year"] == latest["year"] - 1:
        unexplained = latest["gap"] - previous["gap"] - latest["difference"]
        if abs(unexplained) > _MAX_UNEXPLAINED_CHANGE * max(
            abs(previous["gap"]), latest["expenses"]
        ):
            yield (
                f"Net assets do not reconcile with the result of {latest['year']}: they ended "
                f"${abs(unexplained):,.0f} {'higher' if unexplained > 0 else 'lower'} than it "
                "explains. Unrealized gains or losses, or a restatement, can do that."
            )
    yield from _describe_one_off_gifts(years)
    filed_years = {row["year"] for row in years}
    if missing := _join_years(sorted(set(range(years[0]["year"], latest["year"])) - filed_years)):
        yield f"No filing is on record for {missing}."
    if len(years) == 1:
        yield "Only one year is on record, so the forecast sees no trend."
    if organization.get("unused_lines"):
        yield f"The published model does not use these lines: {organization['unused_lines']}."


def _describe_one_off_gifts(years: list[Record]) -> Iterator[str]:
    reported = [row for row in years if row["contributions"] is not None]
    for row in reported if len(reported) > 1 else []:
        usual = median(other["contributions"] for other in reported if other is not row)
        amount = row["contributions"]
        is_large = amount - usual >= _MIN_GIFT_SHARE * row["revenue"] > 0
        if is_large and amount > _GIFT_MULTIPLE * usual:
            yield (
                f"{row['year']} may include a one-off gift: contributions were ${amount:,.0f}, "
                f"against a median of ${usual:,.0f} in its other recent years."
            )


def _join_years(years: Iterable[int]) -> str:
    return ", ".join(map(str, years))
