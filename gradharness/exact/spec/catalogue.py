"""Finding specs: the built-in ones, and any that the user adds."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from gradharness.errors import UsageError, unknown
from gradharness.exact.spec.load import load_spec
from gradharness.exact.spec.model import Spec

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel carries the specs inside the package; a checkout has them beside it.
BUILT_IN = _PACKAGE / "specs" if (_PACKAGE / "specs").is_dir() else _PACKAGE.parent / "specs"

_load_built_in = cache(load_spec)


class Catalogue:
    """A user's spec takes the place of a built-in one of the same name."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
        self.added: dict[str, Spec] = {}
        files = (file.resolve() for path in paths for file in _spec_files(Path(path)))
        for file in dict.fromkeys(files):
            spec = load_spec(file)
            if spec.name in self.added:
                other = self.added[spec.name].origin
                raise UsageError(f"{file}: name: {other} is called {spec.name!r} too; rename one")
            self.added[spec.name] = spec

    def names(self) -> list[str]:
        return sorted({*self._built_in, *self.added})

    def get(self, name: str) -> Spec:
        """By name or alias."""
        if name in self.added:
            return self.added[name]
        if name in self._built_in:
            return _load_built_in(self._built_in[name])
        specs = [self.get(known) for known in self.names()]
        by_alias = {alias: spec for spec in specs for alias in spec.aliases}
        if name not in by_alias:
            raise unknown("op", name, [*self.names(), *by_alias])
        return by_alias[name]


def _spec_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [file for file in sorted(path.rglob("*")) if file.suffix.lower() == ".toml"]
    visible = [file for file in files if not file.name.startswith(".")]
    if not visible:
        raise UsageError(f"{path}: the folder holds no .toml spec")
    return visible


def is_spec_file(name_or_path: str | Path) -> bool:
    """An op's name has no dot or slash."""
    return isinstance(name_or_path, Path) or any(mark in name_or_path for mark in "./\\")


def resolve_spec(name_or_path: str | Path) -> Spec:
    if is_spec_file(name_or_path):
        return load_spec(Path(name_or_path))
    return Catalogue().get(str(name_or_path))
