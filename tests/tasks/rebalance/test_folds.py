import numpy as np
import pandas as pd
import pytest

from pulse990.schemas.errors import InputError
from pulse990.tasks.rebalance.folds import apply_labels, choose_folds, get_fold_masks


def build_rows(counts, reconstructed=()):
    return pd.DataFrame(
        [
            {
                "ein": f"{n:09}",
                "year": year,
                "deficit": n % 2,
                "reconstructed": year in reconstructed,
            }
            for year, count in counts.items()
            for n in range(count)
        ]
    )


@pytest.mark.parametrize(
    ("counts", "reconstructed", "folds"),
    [
        (dict.fromkeys(range(2015, 2021), 500), [], [2018, 2019, 2020]),
        ({2018: 499, 2019: 300, 2020: 300}, [], [2020]),
        ({2018: 500, 2019: 500, 2020: 249}, [], [2019]),
        ({2018: 500, 2019: 300, 2020: 199}, [], [2019]),
        ({2018: 500, 2019: 500}, [2019], [1, 2, 3, 4, 5]),
    ],
)
def test_which_years_qualify(counts, reconstructed, folds):
    plan = choose_folds(build_rows(counts, reconstructed), horizon=1)
    assert plan.folds == folds


def test_a_fold_learns_only_from_outcomes_known_by_its_year():
    features = build_rows(dict.fromkeys(range(2010, 2020), 300))
    plan = choose_folds(features, horizon=3)
    for fold in plan.folds:
        training, testing = get_fold_masks(features, plan, fold)
        assert features.year[training].max() == fold - 3
        assert set(features.year[testing]) == {fold}


def test_organization_folds_hold_out_each_whole_organization_once():
    features = build_rows({2019: 150, 2020: 150})
    plan = choose_folds(features, horizon=1)
    test_counts = np.zeros(len(features))
    for fold in plan.folds:
        training, testing = get_fold_masks(features, plan, fold)
        assert not set(features.ein[training]) & set(features.ein[testing])
        test_counts += testing
    assert (test_counts == 1).all()


def test_a_panel_with_gaps_is_told_its_horizon():
    features = build_rows({2010: 150, 2013: 150}).assign(deficit=np.nan)
    with pytest.raises(InputError, match="try --horizon 3"):
        choose_folds(features, horizon=1)


def test_each_horizon_trains_only_on_labels_dated_by_the_fold():
    features = build_rows(dict.fromkeys(range(2010, 2020), 300)).assign(
        later_filings=0, filing_cohort=0
    )
    for multiple, name in enumerate(["deficit", "deficit_x2", "deficit_x3"], 1):
        features[name] = np.where(features.year + multiple <= 2019, 1.0, np.nan)
    plan = choose_folds(features, horizon=1, has_every_head=True)
    assert plan.outcome_folds == {1: [2016, 2017, 2018], 2: [2016, 2017], 3: [2016]}
    training = apply_labels(features[get_fold_masks(features, plan, 2016)[0]], plan, 2016)
    last_years = [
        training.year[labels.notna()].max() for _, labels in training.filter(like="deficit").items()
    ]
    assert last_years == [2015, 2014, 2013]
