"""Where the notebooks and the claims are, in a checkout or in an installed wheel."""

import ast
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from abm_jax.files import atomic_write

REQUIRED_PARAMETERS = ("profile", "seed", "show_photos")
_PACKAGE = Path(__file__).resolve().parents[1]
_BUNDLED = _PACKAGE / "bundled"  # filled when a wheel is built


class Project(NamedTuple):
    """A folder that holds `notebooks/` and `papers/claims.toml`."""

    root: Path = _BUNDLED if _BUNDLED.is_dir() else _PACKAGE.parent

    @property
    def folder(self) -> Path:
        return self.root / "notebooks"

    @property
    def claims_file(self) -> Path:
        return self.root / "papers" / "claims.toml"

    @property
    def is_installed_copy(self) -> bool:
        return self.root == _BUNDLED

    def files(self) -> list[Path]:
        """The notebooks and whatever accompanies them, without hidden files such as checkpoints."""
        if not self.folder.is_dir():
            raise FileNotFoundError(f"there is no folder of notebooks at {self.folder}")
        paths = (path.relative_to(self.folder) for path in self.folder.rglob("*") if path.is_file())
        visible = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
        return [self.folder / path for path in sorted(visible, key=lambda path: (len(path.parts), path))]

    def notebooks(self) -> list[Path]:
        return [path for path in self.files() if path.suffix == ".ipynb"]

    def select(self, names: Sequence[str]) -> list[Path]:
        """Notebooks by number, name, first word, sub-folder or path, or "all"; by default 01 onwards."""
        if names:
            chosen = list(dict.fromkeys(path for name in names for path in self._named(name)))
        else:
            chosen = [path for path in self.notebooks() if path.parent == self.folder and _number(path.stem)]
        if not chosen:
            raise ValueError(f"there are no numbered experiments in {self.folder}")
        stems = [path.stem for path in chosen]
        if twice := [stem for stem in stems if stems.count(stem) > 1]:
            raise ValueError(f"two notebooks are called {twice[0]}; claims go by name, so rename one")
        return chosen

    def _named(self, name: str) -> list[Path]:
        if name.endswith(".ipynb") and Path(name).is_file():
            return [Path(name).resolve()]
        wanted = name.zfill(2) if name.isdecimal() else name.removesuffix(".ipynb").rstrip("/")

        def aliases(path: Path) -> set[str]:
            within = path.relative_to(self.folder).with_suffix("")
            return {"all", path.stem, path.stem.split("_")[0], within.as_posix(), within.parent.as_posix()}

        if found := [path for path in self.notebooks() if wanted in aliases(path)]:
            return found
        known = ", ".join(path.stem for path in self.notebooks())
        raise ValueError(f"there is no notebook {name!r}; the notebooks are {known}")

    def copy_notebooks(self, destination: Path) -> tuple[list[Path], list[Path]]:
        """Copy the notebooks, sparing any file already there. Return the files written and those kept."""
        written, kept = [], []
        for source in self.files():
            target = destination / source.relative_to(self.folder)
            if target.exists():
                kept.append(target)
                continue
            with atomic_write(target) as file:
                file.write(source.read_bytes())
            written.append(target)
        return written, kept


def _number(stem: str) -> int:
    first_word = stem.split("_")[0]
    return int(first_word) if first_word.isdecimal() else 0


def read_notebook(path: Path) -> Any:
    import nbformat

    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise ValueError(f"{path} is not a notebook: {error}") from error


def check_parameters(notebook: Any, given: Iterable[str] = ()) -> None:
    """Refuse a parameter that the notebook's parameters cell does not set. Papermill would only warn."""
    cells = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    if len(cells) != 1:
        raise ValueError(f"one cell must have the tag 'parameters', but {len(cells)} do")
    try:
        nodes = ast.walk(ast.parse(cells[0].source))
    except SyntaxError as error:
        raise ValueError(f"the parameters cell must be plain Python: {error}") from error
    known = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    if unknown := [name for name in (*REQUIRED_PARAMETERS, *given) if name not in known]:
        raise ValueError(f"the parameters cell has no {', '.join(unknown)}; it sets {', '.join(known)}")
