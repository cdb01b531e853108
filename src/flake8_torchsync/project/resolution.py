"""Which file an import means. A module is named by its path without a suffix."""

import posixpath
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache

# What is known of these comes from tables, also where the project is that very library.
_MODELLED = frozenset({"numpy", "torch"})


def module_of(path: str) -> str:
    module = path.rpartition(".")[0]
    return posixpath.dirname(module) if posixpath.basename(module) == "__init__" else module


def folders_above(path: str) -> Iterator[str]:
    """Nearest first, down to the project's own, which is empty."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def folders_of(paths: Iterable[str]) -> set[str]:
    folders = {path.rpartition("/")[0] for path in paths}
    return folders.union(*map(folders_above, folders))


class Resolver:
    def __init__(
        self,
        is_file: Callable[[str], bool],
        is_folder: Callable[[str], bool],
        libraries: Sequence[str],
    ) -> None:
        """`libraries` are folders that may be installed or put on the path. They come last."""
        self._is_file = is_file
        self._is_folder = is_folder
        self.libraries = libraries
        self.file_of = cache(self._file_of)
        self.search_path = cache(self._search_path)
        self._in_libraries = cache(self._look_in_libraries)

    @classmethod
    def over(cls, paths: Collection[str], libraries: Sequence[str]) -> "Resolver":
        return cls(paths.__contains__, folders_of(paths).__contains__, libraries)

    def find(self, importer: str, name: str) -> str | None:
        folder, dotted = importer.rpartition("/")[0], name.lstrip(".")
        if dots := len(name) - len(dotted):
            for _ in range(dots - 1):
                if not folder:
                    return None
                folder = folder.rpartition("/")[0]
            return self.submodule(folder, dotted.replace(".", "/")) if dotted else folder
        top = name.partition(".")[0]
        if top in _MODELLED:
            return None
        roots, packages = self.search_path(folder)
        if top not in sys.stdlib_module_names:
            roots += packages
        found = self._first_in(roots, importer, name)
        if found is None and top not in sys.stdlib_module_names:
            return self._first_in(self._in_libraries(folder, top), importer, name)
        return found

    def is_package(self, module: str) -> bool:
        return self._is_folder(module)

    def submodule(self, module: str, name: str) -> str | None:
        inner = posixpath.join(module, name)
        return inner if self.file_of(inner) or self._is_folder(inner) else None

    def _first_in(self, roots: Sequence[str], importer: str, name: str) -> str | None:
        prefixes, rest = (root and f"{root}/" for root in roots), name.replace(".", "/")
        modules = [prefix + rest for prefix in prefixes]
        # As in Python, a file or a regular package goes before any namespace package.
        files = (module for module in modules if self.file_of(module) not in (None, importer))
        return next(files, None) or next(filter(self._is_folder, modules), None)

    def _look_in_libraries(self, folder: str, top: str) -> tuple[str, ...]:
        """Of those that hold a module of this name, the nearest, if there is just one."""
        holders = [library for library in self.libraries if self.submodule(library, top)]
        nearness = [len(posixpath.commonpath([folder, holder])) for holder in holders]
        nearest = [h for h, near in zip(holders, nearness, strict=True) if near == max(nearness)]
        return tuple(nearest) if len(nearest) == 1 else ()

    def _file_of(self, module: str) -> str | None:
        files = posixpath.join(module, "__init__.py"), f"{module}.py"
        return next(filter(self._is_file, files), None)

    def _search_path(self, folder: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The folders at and above `folder`, nearest first, each with its `src`.

        Packages come apart, since they are searched only when a script in them is run.
        """
        roots, packages = self.search_path(folder.rpartition("/")[0]) if folder else ((), ())
        if folder and self._is_file(f"{folder}/__init__.py"):
            return roots, (folder, *packages)
        source = posixpath.join(folder, "src")
        return (folder, *filter(self._is_folder, [source]), *roots), packages
