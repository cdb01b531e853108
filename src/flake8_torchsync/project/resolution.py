"""Which file an import means. A module is named by its path without a suffix."""

import posixpath
import sys
from collections.abc import Callable, Sequence
from functools import cache

# What is known of these comes from tables, also where the project is that very library.
_MODELLED = frozenset({"numpy", "torch"})


class Resolver:
    def __init__(self, is_file: Callable[[str], bool], is_folder: Callable[[str], bool]) -> None:
        self._is_file = is_file
        self._is_folder = is_folder
        self.file_of = cache(self._file_of)
        self.search_path = cache(self._search_path)
        self._imported: dict[str, tuple[Sequence[str], set[str]]] = {}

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
        prefixes, rest = (root and f"{root}/" for root in roots), name.replace(".", "/")
        modules = [prefix + rest for prefix in prefixes]
        # As in Python, a file or a regular package goes before any namespace package.
        files = (module for module in modules if self.file_of(module) not in (None, importer))
        return next(files, None) or next(filter(self._is_folder, modules), None)

    def submodule(self, module: str, name: str) -> str | None:
        inner = posixpath.join(module, name)
        return inner if self.file_of(inner) or self._is_folder(inner) else None

    def imported_files(self, importer: str, names: Sequence[str]) -> set[str]:
        """The files of the modules among these names, and of the packages that they are in."""
        if importer not in self._imported or self._imported[importer][0] != names:
            self._imported[importer] = names, self._files_among(importer, names)
        return self._imported[importer][1]

    def _files_among(self, importer: str, names: Sequence[str]) -> set[str]:
        files = set()
        for name in names:
            module = self.find(importer, name)
            while module is not None:
                files.add(self.file_of(module))
                name, _, _ = name.rpartition(".")
                module = module.rpartition("/")[0] if name.strip(".") else None
        return {file for file in files if file}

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
