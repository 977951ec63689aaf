"""Makes the Prefect API's SQLite transactions wait for the write lock instead of failing.

Most endpoints, `create_flow_run` among them, open a DEFERRED transaction, read, and then write.
If another connection has written since that read, SQLite fails the upgrade at once, whatever
`busy_timeout` is, and the API answers 503. `BEGIN IMMEDIATE` takes the lock first, and does wait.
"""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from contextvars import ContextVar

from prefect.server.database.configurations import SQLITE_BEGIN_MODE, AioSqliteConfiguration
from prefect.server.database.dependencies import set_database_config
from prefect.settings import get_current_settings
from sqlalchemy.ext.asyncio import AsyncSession, AsyncSessionTransaction
from starlette.types import ASGIApp, Receive, Scope, Send

# False in the background services, which retry by themselves, and inside another transaction,
# which would wait for its own lock.
_begins_immediately = ContextVar("begins_immediately", default=False)


class _ImmediateSqliteConfiguration(AioSqliteConfiguration):
    @asynccontextmanager
    async def begin_transaction(
        self, session: AsyncSession, with_for_update: bool = False
    ) -> AsyncGenerator[AsyncSessionTransaction]:
        async with super().begin_transaction(session, with_for_update) as transaction:
            if _begins_immediately.get():
                # For this connection only: sessions opened inside the block inherit the mode.
                with SQLITE_BEGIN_MODE.set("IMMEDIATE"):
                    await session.connection()
            with _begins_immediately.set(False):
                yield transaction


def configure_database() -> None:
    """Call this before Prefect creates its app. Other databases than SQLite are left alone."""
    secret_url = get_current_settings().server.database.connection_url
    if secret_url and (url := secret_url.get_secret_value()).startswith("sqlite"):
        set_database_config(_ImmediateSqliteConfiguration(connection_url=url))


def use_immediate_transactions(app: ASGIApp) -> ASGIApp:
    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        with _begins_immediately.set(scope["type"] == "http"):
            await app(scope, receive, send)

    return handle_request
