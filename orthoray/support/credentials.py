"""Masking passwords and tokens in text that is shown or stored."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import unquote

MASK = "***"
# `pathlib` turns the two slashes of an address into one.
_USER_AND_PASSWORD = re.compile(r"(?<=[A-Za-z0-9]:/)(/?)(?:[^\s/@:]*:\S{0,2000}|[^\s/]+)@")
_QUERY_VALUE = re.compile(
    r"([?&;][\w.-]{0,40}(?:token|password|pwd|secret|key|sig|signature|credential)=)([^\s&;#'\"]+)",
    re.IGNORECASE,
)
_AUTHORIZATION = re.compile(r"\b(Basic|Bearer) [\w.~+/-]{8,}=*")
_SECRET_VARIABLE = re.compile(r"(?:^|_)(?:TOKEN|PASSWORD|SECRET|(?:ACCESS|API|SECRET)_KEY)$")
_ADDRESS_VARIABLE = re.compile(r"_(?:URI|URL|ENDPOINT|ADDRESS|PROXY|HOST)$", re.IGNORECASE)
_SHORTEST_SECRET = 4
"""A shorter value is more likely a switch, as in HF_HUB_DISABLE_IMPLICIT_TOKEN=1."""


def masked_addresses(text: str) -> str:
    """Return the text with the user, the password and any token of each address masked."""
    for user_info in _configured_user_infos():  # A password may hold a space, a slash or an @.
        text = text.replace(f"{user_info}@", f"{MASK}@")
    text = _USER_AND_PASSWORD.sub(rf"\1{MASK}@", text)
    return _QUERY_VALUE.sub(rf"\1{MASK}", text)


def masked(text: str) -> str:
    """Return a library's or a server's text with all credentials masked.

    Such text may repeat a request's headers, or a password on its own.
    """
    text = _AUTHORIZATION.sub(rf"\1 {MASK}", masked_addresses(text))
    for secret in sorted(set(_configured_secrets()), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    return text


@contextmanager
def masked_log(library: str) -> Iterator[None]:
    """Mask what a library prints through its logger's handlers during the block."""

    def mask(record: logging.LogRecord) -> bool:
        record.msg = masked(record.getMessage())
        record.args = ()
        return True

    with ExitStack() as stack:
        for handler in logging.getLogger(library).handlers:
            handler.addFilter(mask)
            stack.callback(handler.removeFilter, mask)
        yield


def _configured_addresses() -> list[str]:
    return [value for name, value in dict(os.environ).items() if _ADDRESS_VARIABLE.search(name)]


def _configured_user_infos() -> Iterator[str]:
    """Yield the `user:password` of each address in the environment."""
    for address in _configured_addresses():
        if user_info := address.split("://", 1)[-1].rpartition("@")[0]:
            yield user_info


def _configured_secrets() -> Iterator[str]:
    """Yield the environment's passwords and tokens, in each form that an error may quote."""
    for name, value in dict(os.environ).items():
        if _SECRET_VARIABLE.search(name):
            yield value.strip()
            yield from value.split()  # An error escapes a line break, or ends at it.
    for user_info in _configured_user_infos():
        password = user_info.split(":", 1)[-1]
        yield password
        yield unquote(password)
        yield from re.split(r"[/?#@]", password)  # A parser takes these for the end of the host.
    for address in _configured_addresses():
        yield from (value for _, value in _QUERY_VALUE.findall(address))
