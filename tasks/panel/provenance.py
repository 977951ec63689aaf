"""What an output was derived from, so that a later one can reuse its unchanged organizations."""

from pathlib import Path

from pydantic import BaseModel

from pulse990.tasks.storage.catalog import BatchChecksums
from pulse990.tasks.storage.outputs import compute_fingerprint
from pulse990.tasks.storage.stages import compute_stage_fingerprint
from pulse990.tasks.storage.workspace import PROVENANCE


class Provenance(BaseModel):
    # A fingerprint of the code and the parameters: of everything but the filings.
    derivation: str
    batches: BatchChecksums

    @classmethod
    def for_panel(cls, batches: BatchChecksums) -> Provenance:
        return cls(derivation=compute_stage_fingerprint("panel", None), batches=batches)

    def extend(self, stage: str, parameters: object) -> Provenance:
        """Return the provenance of an output of `stage` that is derived from this one."""
        derivation = compute_fingerprint(
            self.derivation, compute_stage_fingerprint(stage, parameters)
        )
        return Provenance(derivation=derivation, batches=self.batches)

    @classmethod
    def load(cls, directory: Path) -> Provenance:
        return cls.model_validate_json((directory / PROVENANCE).read_bytes())

    def save(self, directory: Path) -> None:
        (directory / PROVENANCE).write_text(self.model_dump_json())
