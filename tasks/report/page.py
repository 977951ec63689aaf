"""Renders a page: one HTML file that needs no network. Every value is escaped."""

import base64
import hashlib
from functools import cache, partial
from pathlib import Path, PurePath
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from pulse990.schemas.outcomes import OUTCOMES, RISK_THRESHOLDS
from pulse990.tasks.execution.progress import format_count
from pulse990.tasks.storage.workspace import BRIEF, REPORT

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_FORMAT_NAMES = ("percent", "probability", "dollars", "ein", "ratio", "number", "name", "text")


def _apply_format(name: str, *arguments: Any) -> str:
    # Imported on use: it loads pandas, which the index of a quiet night must not.
    from pulse990.tasks.report import formats

    return getattr(formats, f"format_{name}")(*arguments)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.filters |= {name: partial(_apply_format, name) for name in _FORMAT_NAMES}
    environment.filters |= {
        "decimal": lambda value: f"{value:z.3f}".replace("-", "−"),
        "long_date": lambda day: f"{day.day} {day:%B %Y}",
        "plural": format_count,
        "file_name": lambda path: PurePath(path).name,
    }
    script_paths = sorted(_TEMPLATE_DIRECTORY.glob("*.js"))
    script = "\n".join(path.read_text("utf-8") for path in script_paths)
    environment.globals |= {
        "OUTCOMES": OUTCOMES,
        "RISK_THRESHOLDS": RISK_THRESHOLDS,
        "REPORT": REPORT,
        "BRIEF": BRIEF,
        "script": Markup(script),
        # The Content-Security-Policy allows only the script with this hash.
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return environment


def render(template: str, **context: Any) -> str:
    return _get_environment().get_template(template).render(context)
