"""Reads the declared fields out of one e-file return.

All of a form's fields are fetched by one compiled `concat()` XPath, so that a return costs a
handful of calls from Python. Namespaces are ignored, and no entity is ever expanded.
"""

import re
from functools import cache

from pugixml import pugi

from pulse990.schemas.field import Paths
from pulse990.schemas.fields import FIELDS, FORMS
from pulse990.tasks.readers.archive import UnreadableFileError

# XML forbids this character, so no well-formed return can shift a column with it.
SEPARATOR = "\x1f"

_HEADER_FIELDS = [field for field in FIELDS.values() if field.header]
_BODY_FIELDS = [field for field in FIELDS.values() if field.on_990 or field.on_ez]
COLUMNS = [field.name for field in _HEADER_FIELDS + _BODY_FIELDS]

_OPTIONS = pugi.PARSE_ESCAPES | pugi.PARSE_CDATA | pugi.PARSE_EMBED_PCDATA | pugi.PARSE_TRIM_PCDATA
_FORM_IN_HEADER = re.compile(rb"<ReturnTypeCd>(990(?:EZ|PF|T)?)</")
HEADER_BYTES = 1400
_END_OF_FORM = re.compile(rb"</((?:[\w.-]+:)?)IRS990(?:EZ|PF|T)?>")
_MAX_SHORT_RETURN_BYTES = 1 << 17
MAX_FORM_BYTES = 32 << 20
_MAX_ROW_CHARACTERS = 20_000
_TAG_PREFIX = re.compile(rb"<(/?)[\w.-]+:")


class UnsupportedFormError(Exception):
    """The return is neither a 990 nor a 990-EZ. The first argument is its form."""


def check_header_form(content: bytes | bytearray) -> str | None:
    """Return the form if the first bytes state it. Raise for a 990-PF or 990-T.

    Those are a sixth of an archive, and are never parsed.
    """
    match = _FORM_IN_HEADER.search(content, 0, HEADER_BYTES)
    form = match[1].decode() if match else None
    if form and form not in FORMS:
        raise UnsupportedFormError(form)
    return form


class ReturnReader:
    """Holds one parser, whose memory is reused from return to return."""

    def __init__(self) -> None:
        self._document = pugi.XMLDocument()

    def read(self, content: bytes | bytearray) -> str:
        """Return the text of each of `COLUMNS`, joined by `SEPARATOR`; absent lines are empty.

        A bytearray is overwritten.
        """
        root = self._parse(_strip_schedules(content, check_header_form(content)))
        try:
            form, era = _compile_probe_query().evaluate_string(root).rsplit(SEPARATOR, 1)
            if not form:
                raise UnreadableFileError("names no form in its header")
            if form not in FORMS:
                raise UnsupportedFormError(form[:20])
            body = root.first_element_by_path(f"ReturnData/IRS{form}")
            if includes_legacy := era != "true":
                if not body:
                    raise UnreadableFileError(f"says it is a Form {form} but does not hold one")
                _unwrap_parts(body)
            header_query, body_query = _compile_field_queries(form, includes_legacy)
            row = header_query.evaluate_string(root.child("ReturnHeader"))
            row += body_query.evaluate_string(body)
        except UnicodeDecodeError:
            raise UnreadableFileError("holds text that is not in its stated encoding") from None
        if len(row) > _MAX_ROW_CHARACTERS:
            raise UnreadableFileError(
                f"has fields that are over {_MAX_ROW_CHARACTERS:,} characters together"
            )
        if row.count(SEPARATOR) != len(COLUMNS):
            raise UnreadableFileError("holds a control character that XML forbids")
        return row

    def _parse(self, content: bytes | bytearray) -> pugi.XMLNode:
        if not content:
            raise UnreadableFileError("is empty")
        result = self._document.load_buffer(content, len(content), _OPTIONS, pugi.ENCODING_AUTO)
        root = self._document.child("Return")
        if result and root:
            return root
        name = self._document.document_element().name()
        if (
            name.endswith(":Return")
            and (unprefixed := _TAG_PREFIX.sub(rb"<\1", content)) != content
        ):
            return self._parse(unprefixed)
        if root:
            raise UnreadableFileError(f"is damaged or truncated: {result.description().lower()}")
        raise UnreadableFileError("is not an e-file return: it may be an error page")


def _strip_schedules(content: bytes | bytearray, form: str | None) -> bytes | bytearray:
    """Truncate a complete return after its main form, a bytearray in place.

    The schedules are a third of its bytes.
    """
    end, prefix = -1, b""
    if len(content) > _MAX_SHORT_RETURN_BYTES:
        # The parser's memory must be bounded, whatever the header and the tags' prefix.
        if match := _END_OF_FORM.search(content, 0, MAX_FORM_BYTES):
            end, prefix = match.end(), match[1]
    elif form and (start := content.rfind(tag := f"</IRS{form}>".encode())) >= 0:
        end = start + len(tag)
    if end >= 0 and content[-200:].rstrip().endswith(b"Return>"):
        content = (
            content if isinstance(content, bytearray) else bytearray(memoryview(content)[:end])
        )
        content[end:] = b"</%bReturnData></%bReturn>" % (prefix, prefix)
        return content
    if len(content) > MAX_FORM_BYTES:
        raise UnreadableFileError(
            f"is truncated, or its main form is over {MAX_FORM_BYTES >> 20} MB"
        )
    return content


def _unwrap_parts(body: pugi.XMLNode) -> None:
    """Lift fields out of the `Form990PartI` wrappers that the first 2008 schema had."""
    if body.child("Form990PartI"):
        for field in body.select_nodes("*[starts-with(name(), 'Form990Part')]/*"):
            body.append_move(field.node())


@cache
def _compile_probe_query() -> pugi.XPathQuery:
    """Return a query for the form, and for whether it has the element names of 2013 on.

    The names in the return decide its era; its stated version is often missing or new.
    """
    form, assets = FIELDS["form"].header, FIELDS["assets"]
    assert form
    is_current = " or ".join(
        f"ReturnHeader/{form.current} = '{form_name}' and ReturnData/IRS{form_name}/{paths.current}"
        for form_name in FORMS
        if (paths := assets.get_paths(form_name))
    )
    either_era = f"ReturnHeader/{form.current}|ReturnHeader/{form.legacy}"
    return pugi.XPathQuery(f"concat({either_era}, '{SEPARATOR}', {is_current})")


@cache
def _compile_field_queries(
    form: str, includes_legacy: bool
) -> tuple[pugi.XPathQuery, pugi.XPathQuery]:
    def compile_query(field_paths: list[Paths | None]) -> pugi.XPathQuery:
        parts = []
        for paths in field_paths:
            if paths:
                parts.append(
                    f"{paths.current}|{paths.legacy}" if includes_legacy else paths.current
                )
            parts.append(f"'{SEPARATOR}'")
        # Adjacent separators become one literal.
        return pugi.XPathQuery(f"concat({','.join(parts)})".replace("','", ""))

    return (
        compile_query([field.header for field in _HEADER_FIELDS]),
        compile_query([field.get_paths(form) for field in _BODY_FIELDS]),
    )
