"""A local server laid out as the IRS's two sites are, with their faults on demand."""

import io
import re
import time
import zipfile
import zlib
from collections import defaultdict
from contextlib import contextmanager
from email.utils import formatdate

from tests.support import QuietHandler, start_http_server

PAGE = "/charities-non-profits/form-990-series-downloads"
MASTER_HEADER = (
    "EIN,NAME,CITY,STATE,ZIP,SUBSECTION,RULING,ASSET_CD,FILING_REQ_CD,REVENUE_AMT,NTEE_CD"
)


def build_zip(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def build_master_file(*organizations):
    rows = (f"{ein},LISTED {ein},,,{code}-0000,03,198706,1,01,5,B20" for ein, code in organizations)
    return "\n".join([MASTER_HEADER, *rows, ""]).encode()


def build_revocation_line(ein, revoked="15-MAY-2021", reinstated=""):
    return (
        f'{ein}|THE "GONE FUND||1 MAIN ST|UTICA|NY|13501|US|03|{revoked}|12-AUG-2021|{reinstated}\n'
    )


class Site:
    def __init__(self):
        self.files, self.faults, self.downloads, self.request_times = {}, defaultdict(list), [], []
        self.is_down = False


@contextmanager
def serve_irs_site():
    site = Site()

    class Handler(QuietHandler):
        def respond(self, status, body=b"", **headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def do_GET(self):
            path = self.path.partition("?")[0]
            fault = (
                site.faults[path].pop(0) if self.command == "GET" and site.faults[path] else None
            )
            site.request_times.append(time.monotonic())
            if site.is_down or fault == "busy":
                return self.respond(503, Retry_After="1" if fault else "0")
            if path == "/error":
                return self.respond(200, b"<html>Not found</html>", Content_Type="text/html")
            if path not in site.files or fault == "redirect":
                return self.respond(302, Location="/error")
            content = site.files[path]
            headers = {"Last_Modified": formatdate(zlib.crc32(content), usegmt=True)}
            range_match = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
            start = int(range_match[1]) if range_match and path.endswith(".zip") else 0
            if path.endswith(".zip"):
                headers["Content_Length"] = len(content) - start
            if start:
                headers["Content_Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
            if self.command == "GET" and path != PAGE:
                site.downloads.append((path, start))
            body = (
                content[start : start + len(content) // 3] if fault == "drop" else content[start:]
            )
            return self.respond(206 if start else 200, body, **headers)

        do_HEAD = do_GET

    with start_http_server(Handler) as site.url:
        yield site
