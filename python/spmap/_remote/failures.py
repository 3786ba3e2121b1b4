"""What a file system's exception means, and how to tell it without a secret."""

import errno
import os
import re
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from urllib.parse import quote, unquote

from .._core import StoreFailure
from .._errors import make_error
from .urls import Address

RANGE_PAST_END = 416

# By name, so that no library is imported for them. The first that fits decides.
_CLASSES = (
    (StoreFailure.missing, {"FileNotFoundError", "IsADirectoryError", "NotADirectoryError"}),
    (StoreFailure.denied, {"PermissionError", "NoCredentialsError", "PartialCredentialsError"}),
    (StoreFailure.permanent, {"SSLCertVerificationError", "ClientConnectorCertificateError"}),
    (
        StoreFailure.temporary,
        {
            "ClientConnectionError",
            "ClientPayloadError",
            "ConnectionError",
            "HTTPClientError",
            "IncompleteRead",
            "IncompleteReadError",
            "ResponseParserError",
            "TimeoutError",
        },
    ),
)
_ERRORS: dict[StoreFailure, tuple[type[OSError], int]] = {
    StoreFailure.missing: (FileNotFoundError, errno.ENOENT),
    StoreFailure.denied: (PermissionError, errno.EKEYREJECTED),
    StoreFailure.temporary: (ConnectionError, errno.ECOMM),
    StoreFailure.permanent: (OSError, errno.EREMOTEIO),
}
_PUBLIC_OPTIONS = {"addressing_style", "endpoint_url", "host", "mode", "profile", "region_name"}
_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|FSSPEC|GOOGLE|HF)_.*(KEY|PASSWORD|SECRET|TOKEN).*")
_LOGIN_IN_TEXT = re.compile(r"(?<=://)[^/\s]*@")
_QUERY_IN_TEXT = re.compile(r"(://[^\s?]*)\?[^\s'\"]+|\?[\w.-]+=[^\s'\"]*")
_SHORTEST_SECRET = 4
_LONGEST_CAUSE = 400


class StoreError(Exception):
    """A failure whose kind is known, and whose text holds no secret."""

    def __init__(self, failure: StoreFailure, cause: str) -> None:
        super().__init__(cause)
        self.failure = failure


def refusal(status: int) -> StoreError:
    """For an HTTP status that brings no data."""
    if status in (404, 410):
        failure = StoreFailure.missing
    elif status in (401, 403, 407):
        failure = StoreFailure.denied
    elif status in (408, 425, 429) or (status >= 500 and status not in (501, 505)):
        failure = StoreFailure.temporary
    else:
        failure = StoreFailure.permanent
    phrase = next((f" {each.phrase}" for each in HTTPStatus if each == status), "")
    return StoreError(failure, f"the server answers {status}{phrase}")


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):  # Causes may form a circle.
        if error is not None:
            yield error
            error = error.__cause__


def status_of(error: BaseException) -> int | None:
    """The HTTP status, wherever botocore, aiohttp, requests, gcsfs or Azure keep it."""
    for each in _with_causes(error):
        response = getattr(each, "response", None)
        if isinstance(response, Mapping):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        else:
            status = (
                getattr(each, "status", None)
                or getattr(each, "status_code", None)
                or getattr(response, "status_code", None)
                or vars(each).get("code")
            )
        if isinstance(status, int) and 300 <= status < 600:
            return status
    return None


def failure_of(error: BaseException) -> StoreFailure:
    if isinstance(error, StoreError):
        return error.failure
    # fsspec's HTTP turns every failure into a FileNotFoundError, so the deepest cause comes first.
    status = status_of(error)
    if status and (failure := refusal(status).failure) != StoreFailure.permanent:
        return failure
    for each in reversed(list(_with_causes(error))):
        names = {kind.__name__ for kind in type(each).__mro__}
        for failure, known in _CLASSES:
            if names & known:
                return failure
    return StoreFailure.permanent


def describe(error: BaseException, address: Address | None) -> tuple[StoreFailure, str]:
    """The kind of failure, and its cause without secrets."""
    failure, status = failure_of(error), status_of(error)
    if isinstance(error, StoreError):
        return failure, str(error)
    if isinstance(error, FileNotFoundError) and failure != StoreFailure.missing:
        error = error.__cause__ or error
    text = (error.strerror if isinstance(error, OSError) else None) or str(error)
    if status:
        text = f"{refusal(status)}: {getattr(error, 'message', None) or text}"
    elif failure == StoreFailure.missing:
        text = "there is no such object"
    else:
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return failure, scrubbed(text, address)


def os_error(failure: StoreFailure, cause: str, name: str) -> OSError:
    """An exception to raise, with the number that the library has for this failure."""
    return numbered_error(*_ERRORS[failure], cause, name)


def numbered_error(kind: type[OSError], number: int, cause: str, name: str) -> OSError:
    plain = make_error(OSError, cause, file=name)
    error = kind(number, str(plain))
    vars(error).update(vars(plain))
    return error


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str | bytes):
        text = os.fsdecode(value)
        yield from (text, *text.split()[1:])  # As in "Bearer TOKEN".
    elif isinstance(value, Mapping):
        yield from _strings_in([each for key, each in value.items() if key not in _PUBLIC_OPTIONS])
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _strings_in(each)


def _secrets_of(address: Address | None) -> Iterator[str]:
    yield from (value for name, value in os.environ.items() if _SECRET_VARIABLE.fullmatch(name))
    for access, _ in address.links if address else ():
        yield from _strings_in(access.options)
        yield from re.split("[:/@]", access.login)
        yield from (pair.split("=", 1)[-1] for pair in access.query[1:].split("&"))


def scrubbed(text: str, address: Address | None) -> str:
    """`text` without the logins and queries of URLs, and without any secret that is known."""
    text = _QUERY_IN_TEXT.sub(lambda match: match[1] or "", _LOGIN_IN_TEXT.sub("", text))
    secrets = {
        form
        for secret in _secrets_of(address)
        for form in (secret, unquote(secret), quote(os.fsencode(secret), ""), repr(secret)[1:-1])
        if len(form) >= _SHORTEST_SECRET
    }
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return " ".join(text.split())[:_LONGEST_CAUSE].encode(errors="backslashreplace").decode()
