"""Keeps the base's process away from the working tree: it redirects what it can, and notices the rest."""

import ipaddress
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import unquote, urlsplit

from ai_eval.runner.base.checkout import BaseError


@dataclass(frozen=True)
class Redirection:
    """Maps the working tree's paths to the checkout's."""

    working_tree: Path
    checkout: Path
    data_folder: Path

    @cached_property
    def _shared_folders(self) -> list[Path]:
        """The folders that may lie in the working tree, and hold none of its code."""
        folders = [Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[2], self.data_folder]
        resolved = [folder.resolve() for folder in (*folders, self.checkout.parents[1])]
        return [folder for folder in resolved if not self.working_tree.is_relative_to(folder)]

    def is_in_working_tree(self, path: str) -> bool:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.working_tree):
            return False
        if {"site-packages", "node_modules"}.intersection(real.relative_to(self.working_tree).parts):
            return False
        return not any(real.is_relative_to(folder) for folder in self._shared_folders)

    def redirected(self, path: str) -> str:
        """Returns the checkout's counterpart of an absolute path in the working tree; any other as it is."""
        if not path.startswith(os.sep) or not self.is_in_working_tree(path):
            return path
        return str(self.checkout / Path(os.path.realpath(path)).relative_to(self.working_tree))

    def environment(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables with their paths redirected, for the base and the programs that it starts."""
        redirected = {
            name: os.pathsep.join(map(self.redirected, value.split(os.pathsep)))
            for name, value in environ.items()
        }
        # PYTHONPATH comes before what is installed, also in a Python that the base starts itself.
        folders = [redirected.get("PYTHONPATH", "")]
        for _, source in self.installed_from_working_tree():
            folders += [self.redirected(str(source)), self.redirected(str(source / "src"))]
        for listing in _in_site_packages("*.pth"):
            lines = listing.read_text("utf-8", errors="replace").splitlines()
            folders += [self.redirected(line) for line in lines if self.redirected(line) != line]
        if any(folders):
            redirected["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, folders)))
        return redirected

    def installed_from_working_tree(self) -> Iterator[tuple[Path, Path]]:
        """Yields the `.dist-info` folder and the source of each package that came from the working tree."""
        for record in _in_site_packages("*.dist-info/direct_url.json"):
            try:
                url = urlsplit(json.loads(record.read_bytes())["url"])
            except (OSError, ValueError, LookupError, TypeError):
                continue
            is_ours = record.parent.name.startswith("ai_eval_action-")
            if url.scheme == "file" and not is_ours and self.is_in_working_tree(unquote(url.path)):
                yield record.parent, Path(unquote(url.path))


def _in_site_packages(pattern: str) -> Iterator[Path]:
    for entry in sys.path:
        if Path(entry).name in ("site-packages", "dist-packages"):
            yield from sorted(Path(entry).glob(pattern))


class Isolation:
    """Lives in the base's process, until that ends. Python has no way to remove an audit hook."""

    def __init__(self, redirection: Redirection) -> None:
        self._redirection = redirection
        self._installed_copies = set(self._installed_files())
        self._leak = ""
        self.called_this_machine = False
        """Whether it connected to a server on this machine, which may run the working tree's code."""

    def _installed_files(self) -> Iterator[str]:
        """Yields the files that an install which is not editable copied out of the working tree."""
        for dist_info, _ in self._redirection.installed_from_working_tree():
            record = dist_info / "RECORD"
            lines = record.read_text("utf-8").splitlines() if record.exists() else []
            for name in (line.partition(",")[0] for line in lines):
                is_plumbing = name.startswith((dist_info.name, "..", "_")) or name.endswith(".pth")
                if not is_plumbing:
                    yield os.path.realpath(dist_info.parent / name)

    def install(self) -> None:
        for module in list(sys.modules.values()):
            self._note_use(getattr(module, "__dict__", {}).get("__file__"))
        sys.path[:] = map(self._redirection.redirected, sys.path)
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._audit)

    def check(self) -> None:
        """Raises `BaseError` if the base has used a file of the working tree."""
        if self._leak:
            raise BaseError("the base used a file of the working tree, and not its own", self._leak)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Finds a module as Python would, but in the checkout if an editable install has it elsewhere."""
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (finder.find_spec(name, path, target) for finder in others if hasattr(finder, "find_spec"))
        spec = next(filter(None, found), None)
        if spec is None or not spec.has_location or not spec.origin:
            return spec
        counterpart = Path(self._redirection.redirected(spec.origin))
        if counterpart == Path(spec.origin):
            self._note_use(spec.origin)
            return spec
        folder = counterpart.parents[1] if spec.submodule_search_locations else counterpart.parent
        if own := PathFinder.find_spec(name, [str(folder)]):
            return own
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "sqlite3.connect", "ctypes.dlopen", "os.chdir"):
            self._note_use(arguments[0])
        elif event == "subprocess.Popen":
            _, command, folder, _ = arguments
            words = command if isinstance(command, list | tuple) else [command]
            for word in [folder, *words]:
                self._note_use(word)
        elif event == "socket.connect" and _is_this_machine(arguments[1]):
            self.called_this_machine = True

    def _note_use(self, path: object) -> None:
        if self._leak or not isinstance(path, str | bytes | os.PathLike):
            return
        name = os.fsdecode(path)
        if "\0" in name or not os.path.exists(name):  # noqa: PTH110 - never raises
            return
        if self._redirection.is_in_working_tree(name) or os.path.realpath(name) in self._installed_copies:
            self._leak = name


def _is_this_machine(address: object) -> bool:
    if not isinstance(address, tuple):
        return False
    try:
        host = ipaddress.ip_address(address[0])
    except ValueError:
        return bool(address[0] == "localhost")
    return host.is_loopback or host.is_unspecified
