"""A lake on a real S3 server, behind a proxy that drops, rejects and delays requests."""

import http.client
import time
from contextlib import closing
from threading import Event, Thread
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from pulse990.schemas.errors import InputError
from pulse990.tasks.runs.record import load_published_run_ids
from pulse990.tasks.storage import lease
from pulse990.tasks.storage import s3 as s3_module
from pulse990.tasks.storage.access import open_write_session, pull_mirror, push_mirror
from pulse990.tasks.storage.workspace import WorkspacePaths
from tests.support import QuietHandler, start_http_server, wait_until, write_file

pytestmark = pytest.mark.slow

ERROR_CODES = {409: "ConditionalRequestConflict", 403: "AccessDenied"}


@pytest.fixture
def proxy(s3_server, lake, tmp_path, monkeypatch):
    """`proxy.workspace` reaches S3 through it.

    `proxy.get_fault(method, name)` returns "drop request", "drop response", a status code or None.
    """
    proxy = SimpleNamespace(
        get_fault=lambda *_: None, workspace=WorkspacePaths(tmp_path / "proxied", lake)
    )

    class Handler(QuietHandler):
        protocol_version = "HTTP/1.1"

        def forward_request(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault = proxy.get_fault(self.command, self.path.rpartition("/")[2])
            self.close_connection = True
            if fault in ERROR_CODES:
                content = f"<Error><Code>{ERROR_CODES[fault]}</Code></Error>".encode()
                self.respond(fault, [("Content-Length", len(content))], content)
            elif fault != "drop request":
                with closing(http.client.HTTPConnection(urlsplit(s3_server.url).netloc)) as server:
                    server.request(self.command, self.path, body, dict(self.headers))
                    response = server.getresponse()
                    content = response.read()
                if fault != "drop response":
                    self.respond(response.status, response.getheaders(), content)

        def respond(self, status_code, headers, content):
            self.send_response_only(status_code)
            for name, value in [*headers, ("Connection", "close")]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_DELETE = forward_request

    monkeypatch.setattr(s3_module, "_INITIAL_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    with start_http_server(Handler) as url:
        with monkeypatch.context() as patch:
            patch.setenv("AWS_ENDPOINT_URL", url)
            # This creates the workspace's client, which keeps its endpoint.
            pull_mirror(proxy.workspace)
        yield proxy


@pytest.fixture
def other_workspace(tmp_path, lake):
    return WorkspacePaths(tmp_path / "direct", lake)


def fail_puts(proxy, object_name, faults):
    """Apply one of the `faults` to each PUT of the object, and return those not yet applied."""
    pending = list(faults)
    proxy.get_fault = lambda method, name: (
        pending.pop(0) if pending and (method, name) == ("PUT", object_name) else None
    )
    return pending


def publish_report(workspace, text):
    write_file(workspace.reports / "us/output/report.html", text)
    write_file(workspace.published, f'{{"us": "{text}"}}')


def read_report(tmp_path, lake):
    pull_mirror(reader := WorkspacePaths(tmp_path / "reader", lake))
    return load_published_run_ids(reader)["us"], (
        reader.reports / "us/output/report.html"
    ).read_text()


@pytest.mark.parametrize("object_name", ["lease.json", "manifest.json", "report.html"])
@pytest.mark.parametrize("faults", [["drop response"], [409, 409], [409, "drop response"]], ids=str)
def test_lost_responses_and_conflicts_do_not_fail_a_write(
    proxy, tmp_path, lake, object_name, faults
):
    pending = fail_puts(proxy, object_name, faults)
    with open_write_session(proxy.workspace):
        publish_report(proxy.workspace, "stored")
    assert not pending and read_report(tmp_path, lake) == ("stored", "stored")


def test_unacknowledged_manifest_is_recognized_as_own_write(proxy, tmp_path, lake):
    with open_write_session(proxy.workspace):
        publish_report(proxy.workspace, "first")
        proxy.get_fault = lambda _, name: "drop response" if name == "manifest.json" else None
        with pytest.raises(InputError, match="Cannot reach"):
            push_mirror(proxy.workspace)
        proxy.get_fault = lambda *_: None
        publish_report(proxy.workspace, "second")
    assert read_report(tmp_path, lake) == ("second", "second")


def test_lease_survives_a_lost_renewal_response(proxy, other_workspace, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_TTL_SECONDS", 3)
    has_acquired = Event()

    def acquire_lease():
        with open_write_session(other_workspace):
            has_acquired.set()

    with open_write_session(proxy.workspace):
        pending = fail_puts(proxy, "lease.json", ["drop response"])
        wait_until(lambda: not pending)
        (other_writer := Thread(target=acquire_lease)).start()
        assert not has_acquired.wait(5.5)
    other_writer.join()
    assert has_acquired.is_set()


@pytest.mark.parametrize("is_upload_in_flight", [False, True])
def test_writer_that_lost_its_lease_overwrites_no_object(
    proxy, other_workspace, tmp_path, lake, monkeypatch, is_upload_in_flight
):
    def take_over():
        with monkeypatch.context() as patch:
            patch.setattr(lease, "LEASE_TTL_SECONDS", -1)
            with open_write_session(other_workspace):
                publish_report(other_workspace, "other")

    def delay_upload(method, name):
        if (method, name) == ("PUT", "report.html") and not other_workspace.published.exists():
            take_over()

    with pytest.raises(lease.LeaseLost), open_write_session(proxy.workspace):
        if is_upload_in_flight:
            proxy.get_fault = delay_upload
        else:
            take_over()
        publish_report(proxy.workspace, "stale")
    assert read_report(tmp_path, lake) == ("other", "other")


def test_writer_that_cannot_renew_stops_uploading(proxy, s3, lake, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_TTL_SECONDS", 0.5)
    with pytest.raises(InputError, match="Cannot reach"), open_write_session(proxy.workspace):
        proxy.get_fault = lambda _, name: "drop request" if name == "lease.json" else None
        time.sleep(0.5)
        publish_report(proxy.workspace, "stale")
    objects = s3.list_objects_v2(Bucket="private", Prefix=lake.rpartition("/")[2])["Contents"]
    assert [item["Key"].partition("/")[2] for item in objects] == ["lease.json"]


@pytest.mark.parametrize("status_code", ERROR_CODES)
def test_only_access_denied_mentions_credentials(proxy, status_code):
    proxy.get_fault = lambda *_: status_code
    with pytest.raises(InputError, match=ERROR_CODES[status_code]) as raised:
        pull_mirror(proxy.workspace)
    for text in ("credentials", "s3:ListBucket"):
        assert (text in str(raised.value)) == (status_code == 403)
