"""A lock across machines: an S3 object that expires unless its holder renews it."""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from threading import Event, RLock, Thread

from pulse990.schemas.errors import InputError
from pulse990.tasks.execution.progress import log
from pulse990.tasks.storage.s3 import Bucket, WriteConflict

LEASE_TTL_SECONDS = 120
_POLL_INTERVAL_SECONDS = 1


class LeaseLost(InputError):
    """Another writer has taken the lease, so this one must write nothing more."""


class Lease:
    def __init__(self, bucket: Bucket, key: str, holder: str) -> None:
        self._bucket, self._key, self._holder = bucket, key, holder
        # Identifies this acquisition's writes, when their responses are lost.
        self.token = uuid.uuid4().hex
        self._etag: str | None = None
        self._renewed_at = (0.0, 0.0)
        self._is_lost = False
        self._lock = RLock()

    def try_acquire(self) -> bool:
        """A lease of the same `holder` is acquired at once, because its process has died."""
        client = self._bucket.client
        with self._bucket.translate_errors():
            try:
                response = client.get_object(Bucket=self._bucket.name, Key=self._key)
            except client.exceptions.NoSuchKey:
                self._etag = None
            else:
                # Both times are the server's, so local clock skew has no effect.
                now = parsedate_to_datetime(response["ResponseMetadata"]["HTTPHeaders"]["date"])
                has_expired = (now - response["LastModified"]).total_seconds() > LEASE_TTL_SECONDS
                if json.load(response["Body"])["holder"] != self._holder and not has_expired:
                    return False
                self._etag = response["ETag"]
        return self._try_write()

    def renew(self) -> None:
        """Extend the lease, or raise LeaseLost if another writer has taken it."""
        with self._lock:
            self._is_lost = self._is_lost or not self._try_write()
            if self._is_lost:
                raise LeaseLost(
                    f"Another run took over {self._bucket.url}, because this one could not renew "
                    f"its lease for {LEASE_TTL_SECONDS} seconds. This run stopped writing. Run it "
                    "again."
                )

    def verify(self) -> None:
        """Raise unless at least half of the lease's TTL is left, renewing it if necessary."""
        with self._lock:
            wall_time, monotonic_time = self._renewed_at
            # The monotonic clock stops while a machine sleeps, and the wall clock can be set back.
            age_seconds = max(time.time() - wall_time, time.monotonic() - monotonic_time)
            if self._is_lost or age_seconds > LEASE_TTL_SECONDS / 2:
                self.renew()

    def release(self) -> None:
        # A lease that cannot be deleted expires.
        with suppress(InputError), self._bucket.translate_errors():
            self.renew()
            self._bucket.client.delete_object(Bucket=self._bucket.name, Key=self._key)

    def _try_write(self) -> bool:
        sent_at = (time.time(), time.monotonic())
        body = json.dumps({"holder": self._holder, "token": self.token, "at": sent_at[0]}).encode()
        try:
            with self._bucket.translate_errors():
                self._etag = self._bucket.compare_and_swap(
                    self._key, body, self._etag, lambda stored: self.token.encode() in stored
                )
        except WriteConflict:
            return False
        self._renewed_at = sent_at
        return True


@contextmanager
def hold_lease(bucket: Bucket, key: str, holder: str) -> Iterator[Lease]:
    """Wait for the lease, and renew it in the background until the block ends."""
    lease, is_released = Lease(bucket, key, holder), Event()
    if not lease.try_acquire():
        log.info("Waiting for another run on %s to finish", bucket.url)
        while not lease.try_acquire():
            time.sleep(_POLL_INTERVAL_SECONDS)

    def renew_periodically() -> None:
        while not is_released.wait(LEASE_TTL_SECONDS / 6):
            # `verify` raises a persistent failure before the next write.
            with suppress(InputError):
                lease.renew()

    renewal_thread = Thread(target=renew_periodically, daemon=True)
    renewal_thread.start()
    try:
        yield lease
    finally:
        is_released.set()
        renewal_thread.join()
        lease.release()
