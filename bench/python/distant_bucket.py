"""A bucket on loopback that seems far away: MinIO, behind an nginx that delays and counts."""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TextIO
from unittest import mock

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "python"))

from remote import servers
from remote.servers import MissingServer

BUCKET = "bench"
DELAY_S = 0.02
ECHO_MODULE = Path("/usr/lib/nginx/modules/ngx_http_echo_module.so")

#: The size of each answer's body.
Traffic = list[int]

# A timer delays each request, so waiting costs no thread and no processor time.
LOCATIONS = f"""
    location / {{
      echo_sleep {DELAY_S};
      echo_exec @store;
    }}
    location @store {{
      access_log answers.log sizes;
      proxy_pass http://store;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_set_header Host $http_host;
      proxy_buffering off;
      proxy_buffer_size 256k;
      proxy_buffers 4 256k;
    }}
"""


class DistantBucket:
    def __init__(self, store_port: int, front_port: int, log: TextIO) -> None:
        self.client = servers.s3_client(front_port, max_pool_connections=32)
        self._near_client = servers.s3_client(store_port)
        self._near_client.create_bucket(Bucket=BUCKET)
        self._log = log

    @contextlib.contextmanager
    def holding(self, files: Mapping[str, Path]) -> Iterator[None]:
        for key, path in files.items():
            with path.open("rb") as file:
                self._near_client.put_object(Bucket=BUCKET, Key=key, Body=file)
        yield
        for key in files:
            self._near_client.delete_object(Bucket=BUCKET, Key=key)

    def take_traffic(self) -> Traffic:
        """What was answered since the last call."""
        return [int(line) for line in self._log.read().split()]

    def take_all_traffic(self) -> Traffic:
        """The same, with the requests that nobody waited for. One is logged when it ends."""
        time.sleep(5 * DELAY_S)
        return self.take_traffic()


def find_servers() -> None:
    servers.find_minio()
    servers.find_nginx()
    if not ECHO_MODULE.exists():
        raise MissingServer("needs Debian's libnginx-mod-http-echo")


@contextlib.contextmanager
def distant_bucket(scratch: Path) -> Iterator[DistantBucket]:
    """Meanwhile, s3:// leads there."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch))).resolve()
        store_port = stack.enter_context(servers.running_minio(folder))
        settings = f"""
            log_format sizes $body_bytes_sent;
            upstream store {{ server {servers.HOST}:{store_port}; keepalive 512; }}
        """
        modules = f"load_module {ECHO_MODULE};"
        front = servers.running_nginx(folder, LOCATIONS, modules=modules, settings=settings)
        front_port = stack.enter_context(front)
        environment = servers.client_environment(front_port, folder)
        stack.enter_context(mock.patch.dict(os.environ, environment, clear=True))
        stack.enter_context(servers.without_fsspec_settings())
        log = stack.enter_context((folder / "answers.log").open())
        yield DistantBucket(store_port, front_port, log)
