"""A webhook's secret. It is a blob that the run's events name, so they never hold it, and it goes when the run does."""

import os

_SALT_BYTES = 16  # so that the blob's hash is no way to guess the secret


def salted(text: str) -> bytes:
    return os.urandom(_SALT_BYTES) + text.encode()


def secret(blob: bytes) -> bytes:
    return blob[_SALT_BYTES:]
