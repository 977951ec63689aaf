"""The names of the tables that `export` writes."""

from typing import Literal, get_args

LakeTableName = Literal["filings", "rejected", "panel"]
ResultTableName = Literal["scores", "forecasts", "backtest", "range_backtest"]
TableName = Literal[LakeTableName, ResultTableName, "track_record"]

TABLE_NAMES: tuple[str, ...] = get_args(TableName)
