"""Simulates organizations, their yearly finances and their filings."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
import pandas as pd
import zipcodes

from pulse990.schemas.fields import FIELDS
from pulse990.schemas.simulation import EIN_PREFIX, NAME_MARK

_WORDS = ["Amber", "Birch", "Cobalt", "Dapple", "Ember", "Fable", "Gossamer", "Heron", "Indigo"]
_CAUSES = {"Food Pantry": "K31", "Youth League": "N60", "Arts Council": "A26", "Library": "B70"}
_CAUSES |= {"Housing Fund": "L20", "Fire Company": "M24", "Animal Rescue": "D20"}
_CAUSES |= {"Health Clinic": "E32", "Historical Society": "A82", "Civic Fund": "S20"}
_MAX_EZ_REVENUE, _MAX_EZ_ASSETS = 200_000, 500_000
_MIN_AUDITED_EXPENSES = 750_000
_INSOLVENT_EXIT_MULTIPLIER = 5
_FINAL_RETURN_SHARE = 0.25
_AMENDED_SHARE = 0.04


def simulate_filings(
    organization_count: int,
    years: Sequence[int],
    seed: int,
    zips: Sequence[str] | None = None,
    *,
    exit_rate: float = 0.015,
    skip_rate: float = 0.05,
    last_years: Mapping[str, int] | None = None,
    delay_days: Mapping[str, int] | None = None,
    as_of: date | None = None,
) -> pd.DataFrame:
    """Return filings under the field names, with skipped years, exits and amendments.

    EINs count from 000000001. `exit_rate` is the yearly probability that a solvent organization
    with $200,000 of expenses stops filing; it is higher for smaller and insolvent ones.
    `skip_rate` is the probability that a single return is missing. By EIN, `last_years` forces
    an exit after that year, and `delay_days` postpones every return. Returns that are filed
    after `as_of` are omitted.
    """
    rng = np.random.default_rng(seed)
    identities = _sample_identities(rng, organization_count, zips)
    parameters = _sample_latent_parameters(rng, organization_count)
    forced_last_year = identities.ein.map(last_years or {})
    delay = identities.ein.map(delay_days or {}).fillna(0).to_numpy(int).astype("m8[D]")
    files_final_return = rng.random(organization_count) < _FINAL_RETURN_SHARE
    is_active = ~(forced_last_year < years[0])
    financials = _simulate_next_year(rng, parameters, None)
    yearly_filings = []
    for year in years:
        previous, financials = financials, _simulate_next_year(rng, parameters, financials)
        priors = {
            name: previous[field.prior_of]
            for name, field in FIELDS.items()
            if field.prior_of in financials
        }
        next_month = np.datetime64(f"{year}-01") + parameters.last_month.to_numpy().astype("m8[M]")
        period_end = next_month.astype("M8[D]") - np.timedelta64(1, "D")
        is_ez = (financials.revenue < _MAX_EZ_REVENUE) & (financials.assets < _MAX_EZ_ASSETS)
        is_exit = rng.random(organization_count) < exit_rate * _compute_exit_multiplier(financials)
        is_exit = is_exit.where(forced_last_year.isna(), forced_last_year <= year)
        filings = pd.concat([identities, financials, pd.DataFrame(priors)], axis=1).assign(
            year=year,
            form=np.where(is_ez, "990EZ", "990"),
            period_begin=(next_month - np.timedelta64(12, "M")).astype("M8[D]"),
            period_end=period_end,
            filed_at=period_end + delay + rng.integers(100, 300, len(delay)).astype("m8[D]"),
            final_return=is_exit & files_final_return,
            ceased_operations=is_exit & files_final_return,
            is_audited=financials.expenses >= _MIN_AUDITED_EXPENSES,
            amended=False,
        )
        yearly_filings.append(filings[is_active & (rng.random(organization_count) >= skip_rate)])
        is_active &= ~is_exit
    filings = _add_amendments(rng, pd.concat(yearly_filings, ignore_index=True))
    return filings[filings.filed_at <= pd.Timestamp(as_of)] if as_of else filings


def _compute_exit_multiplier(financials: pd.DataFrame) -> pd.Series:
    size_multiplier = (_MAX_EZ_REVENUE / financials.expenses.clip(lower=1)) ** 0.6
    return size_multiplier * np.where(financials.net_assets < 0, _INSOLVENT_EXIT_MULTIPLIER, 1)


def _sample_identities(
    rng: np.random.Generator, count: int, zips: Sequence[str] | None
) -> pd.DataFrame:
    addresses = pd.DataFrame(zipcodes.list_all()).query("zip_code_type == 'STANDARD' and active")
    if zips:
        addresses = addresses[addresses.zip_code.isin(zips)]
    addresses = addresses.iloc[rng.integers(len(addresses), size=count)].reset_index()
    serial = pd.Series(np.arange(1, count + 1)).astype("str")
    words, causes = (
        pd.Series(rng.choice(choices, count), dtype="str") for choices in (_WORDS, list(_CAUSES))
    )
    return pd.DataFrame(
        {
            "ein": EIN_PREFIX + serial.str.zfill(9 - len(EIN_PREFIX)),
            "name": f"{NAME_MARK} " + words + " " + causes + " " + serial,
            "ntee": causes.map(_CAUSES),
            "city": addresses.city,
            "state": addresses.state,
            "zip": addresses.zip_code,
            "subsection": rng.choice([3, 4, 6, 7], count, p=[0.8, 0.07, 0.07, 0.06]),
            "formation_year": 1990 - rng.integers(0, 70, count),
        }
    )


def _sample_latent_parameters(rng: np.random.Generator, count: int) -> pd.DataFrame:
    donated_share = rng.beta(0.6, 0.6, count)
    return pd.DataFrame(
        {
            "initial_budget": np.clip(np.exp(10.3 + rng.gamma(2.2, 1.15, count)), None, 2e10),
            "mean_margin": rng.normal(0.03, 0.1, count),
            "volatility": rng.lognormal(-2.6, 0.5, count) * (1 + donated_share),
            "donated_share": donated_share,
            "debt_ratio": rng.exponential(0.25, count) * (rng.random(count) < 0.7),
            "liquid_share": rng.beta(2, 1.5, count),
            "salary_share": rng.beta(2, 3, count),
            "last_month": rng.choice([12, 6, 9], count, p=[0.6, 0.3, 0.1]),
        }
    )


def _simulate_next_year(
    rng: np.random.Generator, parameters: pd.DataFrame, previous: pd.DataFrame | None
) -> pd.DataFrame:
    count = len(parameters)
    if previous is None:
        budget = parameters.initial_budget
        opening_net_assets = budget * (rng.lognormal(-0.3, 1.1, count) - 0.08)
    else:
        budget = 0.8 * previous.expenses + 0.2 * previous.revenue / np.exp(parameters.mean_margin)
        opening_net_assets = previous.net_assets
    expenses = (budget * rng.lognormal(0.02, 0.07, count)).round()
    revenue_shock = parameters.volatility * np.clip(rng.standard_t(4, count), -6, 6)
    revenue = (expenses * np.exp(parameters.mean_margin + revenue_shock)).round()
    net_assets = (opening_net_assets + revenue - expenses).round()
    liabilities = (parameters.debt_ratio * expenses + 1.2 * (-net_assets).clip(lower=0)).round()
    assets = net_assets + liabilities
    cash = assets * parameters.liquid_share
    investment_income = np.minimum(0.01 * cash, 0.2 * revenue).round()
    contributions = ((revenue - investment_income) * parameters.donated_share).round()
    program_expenses = (expenses * (0.92 - 0.3 * parameters.salary_share)).round()
    restricted_net_assets = 0.3 * parameters.donated_share * net_assets.clip(lower=0)
    board_size = 3 + 2 * np.log10(parameters.initial_budget).round()
    financials = {
        "revenue": revenue,
        "contributions": contributions,
        "program_revenue": revenue - contributions - investment_income,
        "investment_income": investment_income,
        "expenses": expenses,
        "functional_expenses": expenses,
        "program_expenses": program_expenses,
        "admin_expenses": expenses - program_expenses,
        "salaries": expenses * parameters.salary_share,
        "depreciation": np.minimum(0.04 * (assets - cash), 0.2 * expenses),
        "employees": expenses * parameters.salary_share / 40_000,
        "board_size": board_size,
        "independent_board_size": board_size * (1 - parameters.salary_share / 2),
        "assets": assets,
        "liabilities": liabilities,
        "net_assets": net_assets,
        "cash": cash,
        "property": 0.9 * (assets - cash),
        "receivables": 0.1 * (assets - cash),
        "payables": np.minimum(0.4 * liabilities, 0.1 * expenses),
        "unrestricted_net_assets": net_assets - restricted_net_assets,
    }
    return pd.DataFrame(financials).round().astype(np.int64)


def _add_amendments(rng: np.random.Generator, filings: pd.DataFrame) -> pd.DataFrame:
    """Duplicate some returns: an original with understated expenses, and its amendment."""
    is_amended = rng.random(len(filings)) < _AMENDED_SHARE
    amendments = filings[is_amended].assign(
        amended=True, filed_at=pd.col("filed_at") + np.timedelta64(60, "D")
    )
    filings.loc[is_amended, "expenses"] = (0.95 * filings.expenses[is_amended]).astype(np.int64)
    return pd.concat([filings, amendments]).sort_values(["ein", "filed_at"], ignore_index=True)
