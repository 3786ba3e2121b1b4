"""Making fsspec's file systems with settings that suit many requests at once, and closing them."""

import asyncio
import contextlib
import os
import re
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from .._errors import make_error
from .urls import Address, is_url

#: More than the library has under way, so that a call of another kind never waits for a connection.
_CONNECTIONS = 320
_THREADS = 8
_EXTRA = "pip install 'spmap[remote]'"
#: A file system with one of these options wraps another, which runs on fsspec's own loop.
_WRAPPING_OPTIONS = {"fo", "fs", "target_protocol"}
#: They have one connection or one file position.
_SERIAL_CLASSES = {
    "AbstractArchiveFileSystem",
    "CachingFileSystem",
    "FTPFileSystem",
    "SFTPFileSystem",
}


def require_filesystems(address: Address, name: str) -> None:
    """Imports what the URL needs, so that a missing package is reported to the caller."""
    try:
        import fsspec
    except ImportError:
        raise make_error(ImportError, f"a URL needs fsspec: {_EXTRA}", file=name) from None
    for access, _ in address.links:
        for protocol in (*access.wrappers.split("::")[:-1], access.scheme):
            try:
                fsspec.get_filesystem_class(protocol)
            except ImportError as error:
                cause = f"{protocol}:// needs a package ({error}); for S3 and HTTP, {_EXTRA}"
                raise make_error(ImportError, cause, file=name) from None
            except ValueError:
                cause = f"fsspec knows no file system for {protocol}://"
                raise make_error(ValueError, cause, file=name) from None


def class_of(address: Address) -> Any:
    import fsspec

    return fsspec.get_filesystem_class(address.access.scheme)


def base_named(kind: type, name: str) -> Any:
    """None if it has no such base. Importing the class would need its packages."""
    return next((base for base in kind.__mro__ if base.__name__ == name), None)


def path_of(address: Address) -> str:
    """What the file system takes. An HTTP URL is quoted only where it must be, for signatures."""
    if not address.is_web:
        return str(class_of(address)._strip_protocol(address.link))
    access = address.access
    host, slash, path = address.location.partition("/")
    rest = quote(os.fsencode(slash + path + access.query), safe="%/?:@!$&'()*+,;=[]~")
    return f"{access.scheme}://{access.login}{host}{re.sub('%(?![0-9A-Fa-f]{2})', '%25', rest)}"


def _options_of(address: Address) -> dict[str, Any]:
    """Under a protocol's name, options are for that protocol alone, as in fsspec's chains."""
    import fsspec

    given, scheme = address.access.options, address.access.scheme
    protocols = {*fsspec.available_protocols(), *fsspec.registry}
    return {
        **fsspec.config.apply_config(class_of(address), {}),
        **class_of(address)._get_kwargs_from_urls(address.link),
        **{k: each for k, each in given.items() if not (k in protocols and isinstance(each, dict))},
        **given.get(scheme, {}),
    }


def is_async(address: Address) -> bool:
    return (
        base_named(class_of(address), "AsyncFileSystem") is not None
        and not address.is_chained
        and not _WRAPPING_OPTIONS & address.access.options.keys()
    )


def identity_of(address: Address, timeout_s: float) -> tuple[Any, ...]:
    """Equal where one file system can serve both. Making one for S3 costs more than an open."""
    settings = {name: each for name, each in os.environ.items() if name.startswith("AWS_")}
    access = address.access
    chain = access.wrappers, access.container
    return class_of(address), chain, _options_of(address), settings, timeout_s


class Filesystem:
    """One of fsspec's, as `inner`. It is made when first needed, and used on the service's loop."""

    def __init__(self, address: Address, timeout_s: float) -> None:
        self.inner: Any = None
        self.is_async = is_async(address)
        self._address = address
        self._timeout_s = timeout_s
        self._making = asyncio.Lock()
        self._threads = asyncio.Semaphore(_THREADS)
        self._turn: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
        if address.is_chained or any(base_named(class_of(address), n) for n in _SERIAL_CLASSES):
            self._threads, self._turn = asyncio.Semaphore(1), threading.Lock()

    async def make(self) -> None:
        async with self._making:
            if self.inner is None and self.is_async:
                self.inner = await _make_async(self._address, self._timeout_s)
            elif self.inner is None:
                self.inner = await asyncio.to_thread(_make_blocking, self._address)

    async def on_thread(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """If this is cancelled, the thread runs on, but no longer counts against the limit."""

        def in_turn() -> Any:
            with self._turn:
                return work(*arguments)

        async with self._threads:
            return await asyncio.to_thread(in_turn)

    async def close(self) -> None:
        """fsspec has no call for it, and leaves the sessions of async file systems to the owner."""
        if not self.is_async:
            return
        if client := getattr(self.inner, "_s3creator", None):
            await client.__aexit__(None, None, None)
        elif session := getattr(self.inner, "_session", None):
            await session.close()


def _make_blocking(address: Address) -> Any:
    import fsspec

    if not address.is_chained:
        return class_of(address)(**_options_of(address) | {"skip_instance_cache": True})
    # fsspec would change the inner dicts.
    options = {k: v.copy() if isinstance(v, dict) else v for k, v in address.access.options.items()}
    links = []
    for each in address.links:
        scheme = each.access.scheme
        links.append(each.access.wrappers + (path_of(each) if each.is_web else each.link))
        # An instance from fsspec's cache may remember the size of an object that was replaced.
        settings: dict[str, Any] = {"skip_instance_cache": True}
        if each.is_web:
            settings["encoded"] = True
        if base_named(class_of(each), "S3FileSystem"):
            settings["default_block_size"] = 5 << 20  # Each seek would otherwise fetch 50 MiB.
        options[scheme] = settings | options.get(scheme, {})
    if (last := address.links[-1].access.container) and not is_url(last):
        links.append(last)
    return fsspec.core.url_to_fs("::".join(links), **options)[0]


async def _make_async(address: Address, timeout_s: float) -> Any:
    kind, options = class_of(address), _options_of(address)
    # The library asks again after `timeout_s`, and this limit must not come before that.
    if is_s3 := base_named(kind, "S3FileSystem"):
        options["config_kwargs"] = _s3_settings(2 * timeout_s) | (
            options.get("config_kwargs") or {}
        )
    if is_web := base_named(kind, "HTTPFileSystem"):
        if address.is_web:  # Only then has `path_of` quoted it.
            options["encoded"] = True
        options["client_kwargs"] = _web_settings(options)
    # Without `asynchronous`, it would get a finalizer, which also a forked child would run.
    options |= {"asynchronous": True, "skip_instance_cache": True}
    filesystem = kind(**{"use_listings_cache": False} | options if is_s3 else options)
    filesystem._loop = asyncio.get_running_loop()  # Its blocking methods then work on any thread.
    if is_s3 or is_web:
        await filesystem.set_session()
    return filesystem


def _s3_settings(timeout_s: float) -> dict[str, Any]:
    return {
        "max_pool_connections": _CONNECTIONS,
        "connect_timeout": timeout_s,
        "read_timeout": timeout_s,
        "retries": {"total_max_attempts": 1},  # Its retries would multiply the library's.
    }


def _web_settings(options: dict[str, Any]) -> dict[str, Any]:
    import aiohttp

    given = options.get("client_kwargs") or {}
    watch = aiohttp.TraceConfig()
    watch.on_request_redirect.append(_pass_on_redirect)
    settings = {"timeout": aiohttp.ClientTimeout(total=None), "requote_redirect_url": False} | given
    settings["trace_configs"] = [*(given.get("trace_configs") or ()), watch]
    # A function that makes the session may bring its own connector.
    if "connector" not in given and "get_client" not in options:
        settings["connector"] = aiohttp.TCPConnector(limit=_CONNECTIONS)
    return settings


async def _pass_on_redirect(session: Any, context: Any, redirect: Any) -> None:
    """Lets a request see each redirect before it is followed, by a function in its context."""
    if callable(context.trace_request_ctx):
        context.trace_request_ctx(redirect.response)
