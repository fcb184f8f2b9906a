"""Resolution of a manifest's image paths, which are often typed by hand or come from another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from core.imaging.decode import IMAGE_SUFFIXES
from core.sources.record import SkippedImage
from core.sources.source import is_unicode

_ABSOLUTE_PATH = re.compile(r"[A-Za-z]:/|/")
_FILE_URL = re.compile(r"(?i)file:(?://(?:localhost)?(?=/))?(?:/(?=[A-Z]:))?")
_MAX_DEPTH = 40  # Trailing components of a foreign path that are tried.
_SAME_PATH_SCORE = _MAX_DEPTH + 1  # The score of a match that differs only in spelling.


def normalize_name(name: str) -> str:
    """Return a listed path with forward slashes. Lists written on Windows have backslashes, and KML has URLs."""
    if url := _FILE_URL.match(name):
        name = unquote(name[url.end() :])
    return name and os.path.normpath(name.replace("\\", "/")).replace(os.sep, "/")


@dataclass(frozen=True)
class _Match:
    paths: list[Path]  # More than one if the name is ambiguous.
    score: int  # The number of trailing path components that agree.


class ImageResolver:
    """Maps normalised names to files under `root`.

    An exact match wins. Otherwise a name may differ from its file in letter case, Unicode normalisation, a missing
    suffix, or leading directories that do not exist here, provided that the match is unique in both directions.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._substitutes: dict[str, Path | SkippedImage] = {}
        self._get_directory = cache(self._resolve_directory)
        self._list_names = cache(_list_names)
        self._index_names = cache(self._build_index)
        self._find_directories = cache(self._match_directories)

    def get_path(self, name: str) -> Path | SkippedImage:
        """Return the file for `name`, or its literal path if there is none. Call `match_names` first."""
        return self._substitutes.get(name) or self._make_literal_path(name)

    def join_directory(self, directory: str, name: str) -> str:
        """Return `name` inside the `directory` that its row gives, unless the file is found only without it."""
        if not directory or not name or "/" in name:
            return name
        joined = normalize_name(f"{directory}/{name}")
        # A column named "folder" may hold a category instead of a directory.
        is_path = _ABSOLUTE_PATH.match(joined) or self._find_directories(joined.removesuffix(name))
        return joined if self._is_listed(joined) or (is_path and not self._is_listed(name)) else name

    def _is_listed(self, name: str) -> bool:
        directory, separator, base = name.rpartition("/")
        return base in self._list_names(self._get_directory(directory + separator))

    def match_names(self, names: Iterable[str]) -> Generator[None]:
        """Resolve those `names` that do not exist as written. The generator yields so that its caller can cancel."""
        matches: dict[str, _Match] = {}
        exact_names = []
        for name in names:
            if self._is_listed(name):
                exact_names.append(name)
            elif is_unicode(name) and (match := self._match_name(name)):
                matches[name] = match
                yield
        # Where some foreign paths agree in a directory too, one that agrees only in its file name is another file.
        if any(1 < match.score < _SAME_PATH_SCORE for match in matches.values()):
            matches = {name: match for name, match in matches.items() if match.score > 1}
        claims: dict[Path, list[tuple[int, str]]] = defaultdict(list)
        for name, match in matches.items():
            if len(match.paths) == 1:
                claims[match.paths[0]].append((match.score, name))
            else:
                alternatives = " and ".join(sorted(path.name for path in match.paths)[:2])
                self._skip_name(name, f"its name matches several files: {alternatives}")
        for name in exact_names if claims else ():
            if (path := self._make_literal_path(name)) in claims:
                claims[path].append((_SAME_PATH_SCORE + 1, name))
        for path, claimants in claims.items():
            claimants.sort(reverse=True)
            for rank, (_, name) in enumerate(claimants):
                if rank == 0 and (len(claimants) == 1 or claimants[0][0] > claimants[1][0]):
                    self._substitutes[name] = path
                elif name in matches:
                    self._skip_name(name, f"the row for {claimants[rank == 0][1]} matches its file {path.name} too")

    def _skip_name(self, name: str, reason: str) -> None:
        self._substitutes[name] = SkippedImage(self._make_literal_path(name), reason)

    def _make_literal_path(self, name: str) -> Path:
        directory, separator, base = name.rpartition("/")
        return self._get_directory(directory + separator) / base

    def _resolve_directory(self, directory: str) -> Path:
        path = self._root / directory
        return Path(os.path.realpath(path)) if is_unicode(directory) else path

    def _match_name(self, name: str) -> _Match | None:
        directory, separator, base = name.rpartition("/")
        for candidate, score in self._find_directories(directory + separator):
            if base_names := self._find_entries(candidate, base):
                return _Match([candidate / base for base in base_names], score)
        return None

    def _match_directories(self, directory: str) -> list[tuple[Path, int]]:
        """Return the local directories that `directory` may stand for, with their scores, the best first."""
        is_absolute = bool(_ABSOLUTE_PATH.match(directory))
        parts = [part for part in directory.split("/") if part]
        if self._list_names(literal := self._get_directory(directory)):
            return [(literal, _SAME_PATH_SCORE)]
        anchor = Path(directory).anchor
        if resolved := self._resolve_components(self._root / anchor, Path(directory).parts[bool(anchor) :]):
            return [(resolved, _SAME_PATH_SCORE)]
        candidates = []
        parts = parts[1 - _MAX_DEPTH :]
        for start in range(1, len(parts) + 1) if not is_absolute else range(len(parts) + 1):
            follows_root = start > 0 and _fold_name(parts[start - 1]) == _fold_name(self._root.name)
            if (is_absolute or follows_root) and (candidate := self._resolve_components(self._root, parts[start:])):
                candidates.append((candidate, len(parts) - start + follows_root + 1))
        return candidates

    def _resolve_components(self, directory: Path, parts: Iterable[str]) -> Path | None:
        for part in parts:
            names = [part] if part == ".." else self._find_entries(directory, part)
            if len(names) != 1:
                return None
            directory /= names[0]
        return Path(os.path.realpath(directory)) if self._list_names(directory) else None

    def _find_entries(self, directory: Path, name: str) -> list[str]:
        if name in self._list_names(directory):
            return [name]
        names = self._index_names(directory).get(_fold_name(name), [])
        return [other for other in names if _fold_name(other) == _fold_name(name)] or names

    def _build_index(self, directory: Path) -> dict[str, list[str]]:
        """Return the directory's entries by folded name, and its images by folded stem as well."""
        index = defaultdict(list)
        for name in self._list_names(directory):
            folded = _fold_name(name)
            index[folded].append(name)
            stem, dot, suffix = folded.rpartition(".")
            if dot + suffix in IMAGE_SUFFIXES:
                index[stem].append(name)
        return index


def _list_names(directory: Path) -> frozenset[str]:
    try:
        return frozenset(os.listdir(directory))  # noqa: PTH208
    except OSError, ValueError:
        return frozenset()


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
