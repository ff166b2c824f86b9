"""A Redis and a PostgreSQL of one's own, with passwords, on free loopback ports."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from emobench_assets.errors import is_installed
from emobench_assets_tests.support.user import wait_for

PASSWORD = "open-sesame-4f2a"


def find(program):
    """Debian keeps PostgreSQL's programs off the path."""
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(program, path=os.pathsep.join(folders))


def missing():
    """What this machine lacks to run a cluster."""
    programs = [name for name in ("redis-server", "initdb", "postgres") if not find(name)]
    return programs + [name for name in ("celery", "dagster_postgres") if not is_installed(name)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass(frozen=True)
class Services:
    redis_port: int
    postgres_port: int

    def redis(self):
        import redis

        return redis.Redis("127.0.0.1", self.redis_port, password=PASSWORD)

    def postgres_url(self, database):
        return f"postgresql://emobench:{PASSWORD}@127.0.0.1:{self.postgres_port}/{database}"

    def sql(self, query, database="postgres"):
        import psycopg2

        connection = psycopg2.connect(self.postgres_url(database))
        try:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(query)
            return cursor.fetchall() if cursor.description else []
        finally:
            connection.close()

    def answer(self):
        import psycopg2
        import redis

        try:
            return self.sql("SELECT 1") and self.redis().ping()
        except (psycopg2.OperationalError, redis.ConnectionError):
            return False

    def environment(self):
        """The variables for a new home: an empty broker and a new database."""
        database = f"home_{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {database}")
        self.redis().flushall()
        return {
            "EMOBENCH_BROKER_URL": f"redis://:{PASSWORD}@127.0.0.1:{self.redis_port}/0",
            "EMOBENCH_POSTGRES_URL": self.postgres_url(database),
        }


@contextmanager
def running_services():
    with ExitStack() as stack:
        # Not under pytest's folder, which the postgres user may not enter.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="emobench-services-")))
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            options |= {"user": "postgres", "group": "postgres"}
            for path in (folder, folder / "password"):
                shutil.chown(path, "postgres")

        def start(program, arguments):
            process = subprocess.Popen([find(program), *arguments.split()], **options)
            stack.callback(process.wait)
            stack.callback(process.send_signal, signal.SIGINT)

        setup = "-D data -U emobench -A password --pwfile password -E UTF8 --no-locale --no-sync"
        subprocess.run([find("initdb"), *setup.split()], check=True, **options)
        services = Services(free_port(), free_port())
        start("redis-server", f"--bind 127.0.0.1 --port {services.redis_port} --requirepass {PASSWORD}")
        start("postgres", f"-D data -h 127.0.0.1 -p {services.postgres_port} -k {folder} -F")
        wait_for(services.answer, what="Redis and PostgreSQL to start")
        yield services
