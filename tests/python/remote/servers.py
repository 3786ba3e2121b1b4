"""Starts MinIO and nginx on loopback, for the tests, the manual's examples and the benchmarks."""

import base64
import contextlib
import http.client
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

HOST = "127.0.0.1"
REGION = "us-east-1"
# All made up. Each is odd enough to be searched for in what the product writes.
ACCESS_KEY = "madeupaccesskey7391"
SECRET_KEY = "madeupsecretkey5820"
USER = "madeupuser2046"
PASSWORD = "madeuppassword8157"
SIGNATURE = "madeupsignature6403"
SECRETS = (ACCESS_KEY, SECRET_KEY, USER, PASSWORD, SIGNATURE)


class MissingServer(Exception):
    """A server, or the client for it, is not installed."""


def find_program(name, origin):
    # Debian keeps nginx out of an ordinary user's PATH.
    folders = [str(Path(sys.executable).parent), os.environ.get("PATH", ""), "/usr/sbin"]
    program = shutil.which(name, path=os.pathsep.join(folders))
    if program is None:
        raise MissingServer(f"needs {name}, from {origin}")
    return program


def find_minio():
    return find_program("minio", "conda-forge's minio-server")


def find_nginx():
    return find_program("nginx", "Debian's nginx")


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def is_answering(port, path):
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


@contextlib.contextmanager
def running(command, environment, folder, port, ready_path):
    """Runs a server of one process, which the kernel ends if this process is killed."""
    log = folder / f"{Path(command[0]).name}.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            [find_program("setpriv", "util-linux"), "--pdeathsig", "KILL", *command],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Out of the reach of a test's Ctrl-C.
        )
    try:
        deadline = time.monotonic() + 120
        while not is_answering(port, ready_path):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.02)
        yield port
    finally:
        server.kill()
        server.wait()


def running_minio(folder):
    """A context that gives the port of an S3 server, whose objects are in `folder`."""
    port = free_port()
    environment = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_SCANNER_SPEED": "slowest",
    }
    command = [find_minio(), "server", "--quiet", "--address", f"{HOST}:{port}", folder / "objects"]
    return running(command, environment, folder, port, "/minio/health/cluster")


def running_nginx(folder, locations, *, modules="", settings=""):
    """A context that gives the port of an nginx that writes nothing outside of `folder`."""
    port = free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {kind};\n" for kind in kinds)
    (folder / "nginx.conf").write_text(f"""
        {modules}
        daemon off;
        master_process off;
        pid nginx.pid;
        error_log stderr;
        events {{ worker_connections 4096; }}
        http {{
          access_log off;
          keepalive_requests 1000000;
          {temporary}
          {settings}
          server {{
            listen {HOST}:{port} backlog=4096;
            absolute_redirect off;
            location = /ready {{ return 200; }}
            {locations}
          }}
        }}
    """)
    command = [find_nginx(), "-e", "stderr", "-p", folder, "-c", "nginx.conf"]
    return running(command, {}, folder, port, "/ready")


def running_web_server(folder):
    """Serves `folder`/files under /, and again under three prefixes.

    /signed/ demands the query signature=SIGNATURE, /private/ demands USER and PASSWORD, and
    /listed/ has an index page for each directory.
    """
    files = folder / "files"
    files.mkdir()
    login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
    return running_nginx(
        folder,
        f"""
        root "{files}";
        location /listed/ {{ alias "{files}/"; autoindex on; }}
        location /signed/ {{
          alias "{files}/";
          if ($arg_signature != "{SIGNATURE}") {{ return 403; }}
        }}
        location /private/ {{
          alias "{files}/";
          if ($http_authorization != "Basic {login}") {{ return 401; }}
        }}
        """,
    )


def client_environment(s3_port, folder):
    """This process's environment, changed so that clients know of no store but the one at that
    port, read none of the user's settings, and keep their cache in `folder`."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("AWS_", "BOTO_", "FSSPEC_", "S3FS_"))
        and not name.upper().endswith("_PROXY")
    }
    absent = str(folder / "no-settings")
    return kept | {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{s3_port}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": absent,
        "AWS_SHARED_CREDENTIALS_FILE": absent,
        "BOTO_CONFIG": absent,
        "FSSPEC_CONFIG_DIR": absent,
        "NETRC": absent,
        "XDG_CACHE_HOME": str(folder / "cache"),
    }


@contextlib.contextmanager
def without_fsspec_settings():
    """fsspec may have read the user's settings already, and keeps file systems made with them."""
    import fsspec.config

    with mock.patch.dict(fsspec.config.conf, clear=True):
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        yield


def s3_client(port, **settings):
    """A botocore client. It shares no cache and no thread with the product's file systems."""
    import botocore.config
    import botocore.handlers
    import botocore.session

    session = botocore.session.Session(session_vars={"profile": (None, None, None, None)})
    session.set_config_variable("config_file", os.devnull)
    session.set_config_variable("credentials_file", os.devnull)
    # With that header, an older botocore stalls on the request after an empty upload.
    session.unregister("before-call.s3", botocore.handlers.add_expect_header)
    return session.create_client(
        "s3",
        region_name=REGION,
        endpoint_url=f"http://{HOST}:{port}",
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
        config=botocore.config.Config(proxies={}, defaults_mode="legacy", **settings),
    )


@contextlib.contextmanager
def required_by_test():
    """Skips the test if a server is missing. In CI that is a failure."""
    import pytest

    try:
        yield
    except MissingServer as missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(missing))
