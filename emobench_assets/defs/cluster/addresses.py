"""Where the broker and the database are. The addresses hold passwords, so no message repeats them."""

import os
from urllib.parse import urlsplit

from emobench_assets.errors import EmobenchError, InputError, require_extra
from emobench_assets.settings import Cluster

CONNECT_SECONDS = 5
_DRIVER = "postgresql+psycopg2"
"""What dagster-postgres is written for; since 2.1, SQLAlchemy would look for psycopg 3."""


def require_cluster_extra() -> None:
    require_extra("cluster", "`cluster:` in emobench.yaml", "celery", "dagster_postgres", "redis")


def broker_url(cluster: Cluster) -> str:
    return _address(cluster.broker_env, "Redis", ("redis", "rediss"), "redis://:PASSWORD@HOST:6379/0")


def prepare_database(cluster: Cluster) -> None:
    """Make the variable fit for Dagster, and try it: Dagster would retry, and then end in a traceback."""
    require_cluster_extra()
    import sqlalchemy

    name = cluster.postgres_env
    schemes = ("postgres", "postgresql", _DRIVER)
    url = _address(name, "PostgreSQL", schemes, "postgresql://USER:PASSWORD@HOST:5432/DATABASE")
    url = os.environ[name] = f"{_DRIVER}:{url.partition(':')[2]}"
    engine = sqlalchemy.create_engine(url, connect_args={"connect_timeout": CONNECT_SECONDS})
    try:
        engine.connect().close()
    except sqlalchemy.exc.DBAPIError as error:
        raise unreachable("PostgreSQL", name, error.orig) from None
    finally:
        engine.dispose()


def unreachable(server: str, variable: str, error: BaseException | None) -> EmobenchError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return EmobenchError(
        f"{server} cannot be used at the address in {variable}: {cause}. Start it, or mend the address."
    )


def _address(variable: str, server: str, schemes: tuple[str, ...], example: str) -> str:
    url = os.environ.get(variable)
    if not url:
        raise InputError(
            f"emobench.yaml has `cluster:`, but {variable} is not set. Set it, in the environment or in .env,"
            f" to the address of {server}, such as {example}"
        )
    try:
        parts = urlsplit(url)
        # An unescaped password ends early, and its rest would be shown as a host's name or a path.
        is_sound = (
            parts.scheme in schemes and parts.port != 0 and url.count("@") == min(1, parts.netloc.count("@"))
        )
    except ValueError:
        is_sound = False
    if not is_sound:
        raise InputError(
            f"{variable} is not an address of {server}. Write it as {example}, and percent-encode any"
            " @, /, ? or # in the password."
        )
    return url
