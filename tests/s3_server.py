"""A real S3 server on loopback, with a private bucket and a public one."""

import json
import os
import subprocess
import uuid
from contextlib import suppress

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from pulse990.flows.server.launcher import find_free_port
from tests.support import require_executable, wait_until, write_file

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "owner", "AWS_SECRET_ACCESS_KEY": "owners-secret"}
IDENTITIES = [
    {
        "name": "owner",
        "credentials": [{"accessKey": "owner", "secretKey": "owners-secret"}],
        "actions": ["Admin", "Read", "List", "Write"],
    },
    {"name": "anonymous", "actions": ["Read:public", "List:public"]},
]


class S3Server:
    def __init__(self, directory):
        identities = write_file(directory / "s3.json", json.dumps({"identities": IDENTITIES}))
        ports = {
            f"{service}.port{kind}": find_free_port()
            for service in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        self.directory, self.url = directory, f"http://127.0.0.1:{ports['s3.port']}"
        self.arguments = [require_executable("weed"), "server", "-s3", f"-dir={directory}"]
        self.arguments += [f"-s3.config={identities}", "-s3.port.iceberg=0"]
        self.arguments += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        self.arguments += ["-volume.max=500", "-master.volumeSizeLimitMB=64"]
        self.arguments += [f"-{name}={port}" for name, port in ports.items()]

    def start(self):
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.arguments, stdout=log, stderr=log, cwd=self.directory
            )
        self.client = boto3.Session().client("s3", config=Config(retries={"max_attempts": 0}))
        wait_until(self._is_ready)

    def _is_ready(self):
        for bucket in ("private", "public"):
            with suppress(BotoCoreError, ClientError):
                self.client.create_bucket(Bucket=bucket)
        with suppress(BotoCoreError, ClientError):
            return self.client.put_object(Bucket="private", Key="ready", Body=bytes(9999))

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    settings = CREDENTIALS | {"AWS_ENDPOINT_URL": server.url}
    settings |= dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        try:
            server.start()
            yield server
        finally:
            server.kill()


@pytest.fixture
def s3(s3_server):
    return s3_server.client


@pytest.fixture
def lake(s3_server):
    return f"s3://private/{uuid.uuid4().hex}"
