"""Web servers that answer a request for a range in ways that nginx does not."""

import gzip
import http.server
import re
import threading

import pytest

import spmap
from remote.servers import HOST, SIGNATURE
from remote.studies import assert_same_samples, write_study


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("odd") / "a.spmap")


@pytest.fixture
def open_with(study):
    """Opens the study from a server that passes each right answer through `change`."""
    content = study.read_bytes()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            body = content[first : last + 1][: server.most_bytes]
            headers = {"Content-Range": f"bytes {first}-{first + len(body) - 1}/{server.total}"}
            status, headers, body = server.change(self.path, 206 if body else 416, headers, body)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()  # Without a Content-Length, the body ends with the connection.
            self.wfile.write(body)

        def log_message(self, *message):
            pass

    def open_study(change=lambda path, *answer: answer, most_bytes=None, total=None):
        server.change, server.most_bytes, server.total = change, most_bytes, total or len(content)
        return spmap.open(f"http://{HOST}:{server.server_address[1]}/a.spmap", cache_size=0)

    class Server(http.server.socketserver.ThreadingTCPServer):
        request_queue_size = 256

    with Server((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield open_study
        server.shutdown()


@pytest.mark.parametrize("total", [None, "*"])
def test_a_server_may_give_less_than_it_is_asked_for(open_with, study, total):
    assert_same_samples(open_with(most_bytes=30_000, total=total), spmap.open(study))


def test_a_cut_body_is_not_the_end_of_the_object(open_with, study):
    cuts = [100, 0, 1]

    def cut(path, status, headers, body):
        return status, headers, body[: cuts.pop() if cuts else None]

    assert_same_samples(open_with(cut), spmap.open(study))


def test_a_redirect_is_followed_without_quoting_it_again(open_with, study):
    target = f"/elsewhere/%7Ea?signature={SIGNATURE}%2f%3D"

    def redirect(path, *answer):
        return answer if path == target else (302, {"Location": target}, b"")

    assert_same_samples(open_with(redirect), spmap.open(study))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda h, b: (206, {"Content-Range": "bytes 1-9/99"}, b), r"=0-\d+ with bytes 1-9"),
        (lambda h, b: (206, {}, b), "no valid Content-Range"),
        (lambda h, b: (206, h, b + b"more"), "more than its Content-Range"),
        (lambda h, b: (206, h | {"Content-Encoding": "gzip"}, gzip.compress(b)), "Content-Encod"),
        (lambda h, b: (400, {}, b""), "400 Bad Request"),
        (lambda h, b: (302, {"Location": f"/a?s={SIGNATURE}"}, b""), "TooManyRedirects"),
    ],
)
def test_a_wrong_answer_is_named(open_with, change, cause):
    with pytest.raises(OSError, match=cause) as caught:
        open_with(lambda path, status, headers, body: change(headers, body))
    assert caught.value.file.endswith("/a.spmap") and SIGNATURE not in str(caught.value)
