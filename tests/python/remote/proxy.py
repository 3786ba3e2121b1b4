"""A proxy on loopback that records what a client asks of a server, and makes faults on demand."""

import contextlib
import dataclasses
import http.client
import http.server
import socket
import sys
import threading
import time
from collections.abc import Callable

from remote.servers import ACCESS_KEY, HOST, REGION, SECRET_KEY

FAULTS = {
    "cut": "closes the connection without passing the request on",
    "cut_body": "closes the connection after half of the answer's body",
    "lose_answer": "passes the request on, and then closes the connection",
    "stall": "says nothing until heal()",
    "stall_body": "sends half of the answer's body, and nothing more until heal()",
    "flip": "changes the byte in the middle of the answer's body",
    "strip_range": "drops Range, like a server that ignores it",
    "strip_conditions": "drops If-Match and If-None-Match, like a server that ignores them",
}
STRIPPED = {"strip_range": {"range"}, "strip_conditions": {"if-match", "if-none-match"}}
HOP_HEADERS = {"connection", "expect", "keep-alive", "transfer-encoding"}
S3_CODES = {403: "AccessDenied", 404: "NoSuchKey", 412: "PreconditionFailed", 503: "SlowDown"}


@dataclasses.dataclass
class Request:
    method: str
    path: str
    query: str
    headers: dict  # Names are in lower case.
    body_bytes: int
    fault: object = None
    status: int | None = None
    answer_bytes: int = 0  # Of the body, as far as it was sent.

    @property
    def offset(self):
        """Where the range starts, or 0."""
        return int(self.headers.get("range", "bytes=0-")[6:].partition("-")[0] or 0)


@dataclasses.dataclass
class Rule:
    fault: object
    times: float
    when: Callable


class Proxy(http.server.ThreadingHTTPServer):
    """Runs on threads of this process, within `with`."""

    request_queue_size = 4096

    def __init__(self, server_port=None):
        super().__init__((HOST, 0), Handler)
        self.upstream_port = server_port
        self.port = self.server_address[1]
        self.url = f"http://{HOST}:{self.port}"
        self.lock = threading.Lock()
        self.healed = threading.Event()
        self.under_way = 0
        self.reset()

    def inject(self, fault, *, times=float("inf"), when=lambda request: True):
        """Gives the fault to the next `times` requests for which `when(request)` holds.

        A fault is a key of FAULTS, an HTTP status to answer with, or a function of the request,
        which runs before the request is passed on. The first rule that fits is used.
        """
        assert fault in FAULTS or isinstance(fault, int) or callable(fault), fault
        with self.lock:
            self.rules.append(Rule(fault, times, when))

    def heal(self):
        """Ends the faults, and closes the stalled connections."""
        with self.lock:
            self.rules = []
            self.healed.set()
            self.healed = threading.Event()

    def await_fault(self):
        """Returns once a recorded request has been given a fault."""
        deadline = time.monotonic() + 60
        while not self.faults:
            assert time.monotonic() < deadline, "no request came"
            time.sleep(0.01)

    def forget(self):
        """Starts a new record."""
        with self.lock:
            self.requests = []
            self.most_under_way = 0

    def reset(self):
        self.heal()
        self.forget()
        self.delay_s = 0

    @property
    def answer_bytes(self):
        return sum(request.answer_bytes for request in self.requests)

    @property
    def faults(self):
        """How many of the recorded requests were given a fault."""
        return sum(request.fault is not None for request in self.requests)

    @contextlib.contextmanager
    def recording(self, request):
        with self.lock:
            for rule in self.rules:
                if rule.times > 0 and rule.when(request):
                    rule.times -= 1
                    request.fault = rule.fault
                    break
            self.requests.append(request)
            self.under_way += 1
            self.most_under_way = max(self.most_under_way, self.under_way)
            healed = self.healed
        try:
            yield healed
        finally:
            with self.lock:
                self.under_way -= 1

    def server_bind(self):
        # HTTPServer would ask the resolver for its name.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def handle_error(self, request, client_address):
        # A client may hang up whenever it likes.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.heal()
        self.shutdown()
        self.server_close()


def without_headers(names, method, url, headers, body):
    """An S3 signature covers the headers, so a signed request is signed anew."""
    headers = {name: value for name, value in headers.items() if name not in names}
    if not headers.get("authorization", "").startswith("AWS4"):
        return headers
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    request = AWSRequest(method, url, headers, body)
    S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", REGION).add_auth(request)
    return dict(request.headers.items())


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.upstream = http.client.HTTPConnection(HOST, self.server.upstream_port or 0)
        with contextlib.closing(self.upstream):
            super().handle()

    def log_message(self, *message):
        pass

    def relay(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(size := int(headers.get("content-length", 0)))
        if len(body) < size:
            return self.cut()
        path, _, query = self.path.partition("?")
        request = Request(self.command, path, query, headers, size)
        with self.server.recording(request) as healed:
            time.sleep(self.server.delay_s)
            if callable(request.fault):
                request.fault(request)
            if request.fault == "stall":
                healed.wait()
            if request.fault in ("cut", "stall") or self.server.upstream_port is None:
                self.cut()
            elif isinstance(request.fault, int):
                self.refuse(request)
            else:
                self.answer(request, self.pass_on(request, body), healed)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def cut(self):
        self.close_connection = True
        # Closing is not enough, since a forked child may hold the socket too.
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def refuse(self, request):
        request.status = request.fault
        code = S3_CODES.get(request.status, "InternalError")
        body = f"<Error><Code>{code}</Code><Message>Refused by the proxy</Message></Error>".encode()
        self.send_response(request.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if request.method != "HEAD":
            self.wfile.write(body)

    def pass_on(self, request, body):
        headers = {name: each for name, each in request.headers.items() if name not in HOP_HEADERS}
        if request.fault in STRIPPED:
            url = self.server.url + self.path
            headers = without_headers(STRIPPED[request.fault], request.method, url, headers, body)
        # A new connection each time, since the server closes idle ones.
        self.upstream.close()
        self.upstream.request(request.method, self.path, body or None, headers)
        return self.upstream.getresponse()

    def answer(self, request, response, healed):
        request.status = response.status
        body = bytearray(response.read())
        if request.fault == "lose_answer":
            return self.cut()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in HOP_HEADERS:
                self.send_header(name, value)
        if response.getheader("Content-Length") is None and response.status not in (204, 304):
            self.send_header("Content-Length", str(len(body)))
        if request.fault == "flip" and body:
            body[len(body) // 2] ^= 0x10
        is_partial = request.fault in ("cut_body", "stall_body")
        sent = memoryview(body)[: len(body) // 2 if is_partial else len(body)]
        self.end_headers()
        for start in range(0, len(sent), 1 << 18):
            part = sent[start : start + (1 << 18)]
            request.answer_bytes += len(part)
            self.wfile.write(part)
        if request.fault == "stall_body":
            healed.wait()
        if is_partial:
            self.cut()
