import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def postgres():
    if not (programs := os.environ.get("PGVECTOR_BIN")):
        pytest.skip("Set PGVECTOR_BIN to the programs of a PostgreSQL with pgvector, as .ci/run does")
    # PostgreSQL refuses to run as root.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as scratch, socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        free.close()
        os.chmod(scratch, 0o777)

        def run(program, *arguments):
            command = [Path(programs, program), "-D", f"{scratch}/data", *arguments]
            subprocess.run(command, check=True, cwd=scratch, stdout=subprocess.DEVNULL, **user)

        run("initdb", "-U", "palace", "-A", "trust", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-w", "-o", f"-p {port} -h 127.0.0.1 -k {scratch} -F", "start")
        yield f"postgresql://palace@127.0.0.1:{port}/postgres"
        run("pg_ctl", "-w", "-m", "immediate", "stop")


@pytest.fixture(params=["chroma", "sqlite_exact", "pgvector"])
def back_end(request, home):
    """The name of the back end that the home's palace is on. `home.host` has the settings for it."""
    # Not at the top: this file is read before tests/conftest.py has given Chroma a scratch home.
    from ..helpers.pipeline import let_go

    home.host = {"backend": request.param}
    if request.param == "pgvector":
        home.host["pgvector_dsn"] = request.getfixturevalue("postgres")
    home.configure(host=home.host)
    yield request.param
    let_go(home.palace)
