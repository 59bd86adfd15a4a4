"""Options and file handling that several commands share."""

import argparse
import contextlib
import functools
import importlib.util
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, TypeVar

import abm_jax as abm
from abm_jax.files import check_file
from abm_jax.image_files import IMAGE_SUFFIXES, image_paths
from abm_jax.images import Grey, load_image
from abm_jax.progress import progress_bar

Result = TypeVar("Result")

_SETTINGS = {
    "--gabor-scale": ("scale", float, "size of the Gabor filters (0.7, which is 17×17 pixels)"),
    "--orientations": ("n_orientations", int, "number of orientations (16)"),
    "--saturation": ("saturation", float, "level at which responses saturate (6)"),
    "--max-shift": ("max_shift", int, "pixels that an element may shift (3)"),
    "--max-turn": ("max_turn", int, "orientation steps that an element may turn (1)"),
}


def report(problem: object) -> None:
    """Tell the user of a problem, in one line."""
    if isinstance(problem, OSError) and problem.strerror and problem.filename:
        problem = f"{problem.filename}: {problem.strerror.lower()}"
    print(f"abm: {problem}", file=sys.stderr)


def printable(name: str) -> str:
    """A name, escaped if it holds line breaks or terminal codes."""
    return name if name.isprintable() else ascii(name)


def size(text: str) -> tuple[int, int]:
    """ROWSxCOLS, or one number for a square."""
    if not re.fullmatch(r"\s*\d+\s*([xX×,]\s*\d+\s*)?", text):
        raise argparse.ArgumentTypeError(f"a size is ROWSxCOLS, such as 120x120, not {text!r}")
    sides = [int(side) for side in re.findall(r"\d+", text)]
    return sides[0], sides[-1]


def count_or_auto(text: str) -> int | str:
    """A whole number, or "auto"."""
    try:
        return "auto" if text.lower() == "auto" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a whole number or auto, not {text!r}") from None


def file_to_write(text: str) -> Path:
    """A path, unless it ends as only a folder's name does."""
    if text.endswith(("/", os.sep)):
        raise argparse.ArgumentTypeError(f"{text} is a folder; give the name of a file to write")
    return Path(text)


def given(**values: Any) -> dict[str, Any]:
    """The options that were set. The others keep the library's defaults."""
    return {name: value for name, value in values.items() if value is not None}


def print_result(path: Path, text: str, record: dict[str, Any] | None) -> None:
    """Print an image's line: its name and `text`, or JSON if there is a `record`."""
    print(json.dumps({"path": str(path), **record}) if record else f"{printable(str(path))}: {text}")


def add_learner(
    commands: argparse._SubParsersAction, name: str, *, drawn: str, saved: str = "MODEL.npz", **texts: Any
) -> argparse.ArgumentParser:
    """Add a command that learns from images, saves a model, and may draw it."""
    parser = commands.add_parser(name, **texts)
    add_images(parser)
    parser.add_argument(
        "-o", "--output", required=True, type=file_to_write, metavar=saved, help="what to save"
    )
    parser.add_argument("--figure", type=file_to_write, metavar="FILE.png", help=f"draw {drawn}")
    return parser


def add_images(parser: argparse.ArgumentParser) -> None:
    """Add the argument that `Batch` takes."""
    parser.add_argument("images", nargs="+", metavar="IMAGES", help="files, folders or patterns")


def add_config(parser: argparse.ArgumentParser) -> None:
    """Add the options that `config` reads."""
    group = parser.add_argument_group("model settings")
    for flag, (name, kind, description) in _SETTINGS.items():
        group.add_argument(flag, dest=f"config_{name}", type=kind, metavar="N", help=description)


def config(args: argparse.Namespace) -> "abm.Config":
    """The model settings that the command line gives."""
    return abm.Config(**given(**{name: getattr(args, f"config_{name}") for name, _, _ in _SETTINGS.values()}))


def add_poses(parser: argparse.ArgumentParser, usual_scales: str) -> argparse._ArgumentGroup:
    """Add --scales, --angles and --flip, and return their group."""
    group = parser.add_argument_group("search")
    group.add_argument("--scales", nargs="+", type=float, metavar="S", help=f"object sizes ({usual_scales})")
    group.add_argument("--angles", nargs="+", type=float, default=[0], metavar="DEG", help="turns to try (0)")
    group.add_argument("--flip", action="store_true", help="try the mirror image too")
    return group


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    """Add --scheduler, from which `main` sets `args.executor`."""
    parser.add_argument("--scheduler", metavar="ADDRESS", help="do the work on this Dask cluster")
    parser.set_defaults(executor=None)


@contextlib.contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """The executor of the cluster whose scheduler is at `address`."""
    if importlib.util.find_spec("distributed") is None:
        raise ValueError("--scheduler needs Dask: pip install 'abm-jax[dask]'")
    from distributed import Client

    with Client(address, set_as_default=False) as client:
        yield client.get_executor(pure=False)


def _photograph(path: Path) -> Grey:
    photo = load_image(path)
    if photo.min() == photo.max():
        raise ValueError("it is blank, and is left out")
    return photo


class Batch:
    """The image files of a command. One that fails is reported and sets `status`; the rest go on."""

    def __init__(self, sources: Iterable[str]) -> None:
        self.status = 0
        self.paths: list[Path] = []
        for source in sources:
            try:
                self.paths += image_paths(source)
            except (ValueError, OSError) as error:
                self.fail(error)
        if not self.paths:
            raise ValueError("there are no images to work on")

    def fail(self, problem: object, path: Path | None = None) -> None:
        """Report a problem, with the file's name if it lacks that."""
        report(problem if path is None or str(path) in str(problem) else f"{path}: {problem}")
        self.status = 1

    def each(
        self, work: Callable[[Path], Result], description: str, only: list[Path] | None = None
    ) -> Iterator[tuple[Path, Result]]:
        """Yield each path, or `only` those, with the result of its work, as soon as that is done."""
        paths = self.paths if only is None else only
        with progress_bar(len(paths), description, "image") as bar:
            for path in paths:
                try:
                    result = work(path)
                except (ValueError, OSError) as error:
                    bar.clear()
                    self.fail(error, path)
                else:
                    bar.clear()
                    yield path, result
                bar.update()

    def photographs(
        self, read: Callable[[Path], Grey] = _photograph
    ) -> tuple[tuple[Path, ...], tuple[Grey, ...]]:
        """The files that can be read, by default unless blank, and their pictures. Others are reported."""
        loaded = list(self.each(read, "loading"))
        if not loaded:
            raise ValueError("none of the images could be read")
        paths, photos = zip(*loaded, strict=True)
        return paths, photos

    @functools.cached_property
    def identities(self) -> set[str]:
        """The `identity` of each image."""
        return set(map(identity, self.paths))

    def check_outputs(
        self, model: Path | None, *others: Path | None, other_inputs: Iterable[Path] = ()
    ) -> None:
        """Refuse at once outputs that cannot be written, or would overwrite an input or each other."""
        if model and model.suffix.lower() in IMAGE_SUFFIXES:
            raise ValueError(
                f"the model would be written to the image name {model}; give a name ending in .npz"
            )
        taken = self.identities | set(map(identity, other_inputs))
        for path in filter(None, [model, *others]):
            check_file(path)
            if identity(path) in taken or _is_hard_link(path.expanduser(), self.paths):
                raise ValueError(f"{path} is an input or another output, and would be overwritten")
            taken.add(identity(path))

    def check_learner(self, args: argparse.Namespace, *, template: bool, inputs: Iterable[Path] = ()) -> None:
        """`check_outputs` for a command from `add_learner`, whose model may be one `template`."""
        self.check_outputs(args.output, args.figure, other_inputs=inputs)
        if args.output.suffix.lower() == ".mat" and not template:
            raise ValueError(f"a MATLAB file holds one template only; end {args.output} in .npz")
        if args.figure:
            abm.plot.figure_format(args.figure)


def _is_hard_link(path: Path, others: Iterable[Path]) -> bool:
    is_linked = path.is_file() and path.stat().st_nlink > 1
    return is_linked and any(other.exists() and path.samefile(other) for other in others)


def identity(path: Path) -> str:
    """What two names of one file have in common, also on a disk that ignores case."""
    return str(path.expanduser().resolve()).casefold()
