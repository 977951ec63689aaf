"""The schema of settings.yaml: the nightly run, and the published model's parameters."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import Field, PositiveInt, field_validator

from pulse990.schemas.errors import suggest_closest
from pulse990.schemas.parameters import Training
from pulse990.schemas.yaml_files import OneOrMore


class Settings(Training):
    schedule: str = Field(
        default="0 2 * * *", description="When the nightly run starts, as a cron expression."
    )
    timezone: str = Field(default="America/New_York", description="The schedule's time zone.")
    sources: OneOrMore[str] = Field(
        default=[], description="What the nightly run ingests: files, directories, URLs, nccs, irs."
    )
    regions: OneOrMore[str] = Field(
        default=[], description="Regions of the nightly run; by default us."
    )
    notification_block: str | None = Field(
        default=None,
        description="The Prefect block that failures go to, such as slack-webhook/alerts.",
    )
    notify_changes: bool = Field(
        default=False, description="Also notify of watchlist changes caused by new filings."
    )
    retrain_growth: float = Field(
        default=0.05,
        ge=0,
        lt=1,
        description="The nightly run retrains when labelled rows change by this fraction.",
    )
    retrain_on_drift: bool = Field(
        default=True, description="It also retrains when the model's track record shows drift."
    )
    keep_runs: PositiveInt = Field(default=30, description="How many runs keep their results.")
    reports_url: str | None = Field(
        default=None,
        description="Where browsers reach the reports, if not at the address that serve prints.",
    )
    dask: str | None = Field(
        default=None, description="A Dask scheduler's address, to run on its workers."
    )
    keep_downloads: bool = Field(
        default=True, description="If false, delete each download once it is ingested."
    )
    irs_url: str = Field(
        default="https://www.irs.gov", description="The site of the extracts and the master file."
    )
    irs_apps_url: str = Field(
        default="https://apps.irs.gov", description="The site of the XML archives and revocations."
    )
    nccs_url: str = Field(
        default="https://nccs-efile.s3.us-east-1.amazonaws.com/public/efile_v3_1",
        description="The release of NCCS's e-file tables that the source nccs reads.",
    )
    nccs_last_archive: str = Field(
        default="2026_TEOS_XML_08A",
        pattern=r"^20\d\d_TEOS_XML_\d\d[A-Z]$",
        description="The last IRS archive in that release; nccs adds the later ones.",
    )

    @field_validator("schedule")
    @classmethod
    def _validate_schedule(cls, schedule: str) -> str:
        try:
            next(CronSim(schedule, datetime.now()))
        except (CronSimError, StopIteration) as error:
            raise ValueError(
                f"schedule {schedule!r} is not a cron such as '0 2 * * *': {error}."
            ) from None
        return schedule

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str) -> str:
        if name not in (zones := available_timezones()):
            raise ValueError(f"timezone {name!r} is not a time zone.{suggest_closest(name, zones)}")
        return name

    @property
    def training(self) -> Training:
        return Training(**self.model_dump(include=set(Training.model_fields)))

    def get_next_run_time(self) -> datetime:
        return next(CronSim(self.schedule, datetime.now(ZoneInfo(self.timezone))))
