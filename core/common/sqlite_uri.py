"""Formatting of SQLite `file:` URIs, which pass options such as read-only mode."""

from pathlib import PurePath
from urllib.parse import quote


def format_sqlite_uri(path: PurePath, query: str) -> str:
    """Return the URI of the absolute `path`. Its authority is empty, since SQLite refuses a UNC path's host there."""
    text = path.as_posix()
    if path.drive:  # SQLite on Windows expects no extended-length prefix, and a slash before a drive letter.
        text = text.replace("//?/UNC/", "//", 1).removeprefix("//?/")
    encoded = quote(text, safe="/:", errors="surrogatepass" if path.drive else "surrogateescape")
    return f"file://{'' if encoded.startswith('/') else '/'}{encoded}?{query}"
