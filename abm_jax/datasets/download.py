"""The research files: where they come from, and the cache that holds them, checked by hash."""

import csv
import hashlib
import lzma
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import platformdirs
from tqdm import tqdm

DEFAULT_URL = "https://raw.githubusercontent.com"
THREADS = 8
RETRIES = 2
TIMEOUT_S = 30


class RemoteFile(NamedTuple):
    n_bytes: int
    sha256: str
    address: str  # repository/commit/path, below the base address


class DownloadError(OSError):
    """A research file is neither in the cache nor to be had."""


@cache
def manifest() -> dict[str, RemoteFile]:
    """Every research file, by its path in the cache."""
    with lzma.open(Path(__file__).with_name("manifest.tsv.xz"), "rt", encoding="utf-8") as file:
        return {
            row["path"]: RemoteFile(
                int(row["bytes"]), row["sha256"], "{repository}/{commit}/{source_path}".format(**row)
            )
            for row in csv.DictReader(file, delimiter="\t")
        }


def data_folder() -> Path:
    """The cache of research files: `ABM_DATA` if it is set, else a folder in the user's cache."""
    return Path(os.environ.get("ABM_DATA") or platformdirs.user_cache_path("abm_jax") / "data").expanduser()


def fetch_files(names: Iterable[str]) -> list[Path]:
    """Return the paths of research files, first downloading those that are absent or damaged."""
    folder, names = data_folder(), list(dict.fromkeys(names))
    missing = [name for name in names if not _intact(folder / name, manifest()[name])]
    if missing:
        _download(missing, folder)
    return [folder / name for name in names]


def _intact(path: Path, remote: RemoteFile) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == remote.sha256


def _download(names: list[str], folder: Path) -> None:
    import pooch
    from requests import RequestException

    base_url = (os.environ.get("ABM_DATA_URL") or DEFAULT_URL).rstrip("/")
    remotes = {name: manifest()[name] for name in names}
    store = pooch.Pooch(
        folder,
        base_url,
        registry={name: remote.sha256 for name, remote in remotes.items()},
        urls={name: f"{base_url}/{quote(remote.address)}" for name, remote in remotes.items()},
        retry_if_failed=RETRIES,
    )

    def download_one(name: str) -> int:
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            store.fetch(name, downloader=pooch.HTTPDownloader(timeout=TIMEOUT_S))
        except RequestException as error:
            status = f"HTTP {error.response.status_code}" if error.response is not None else "no connection"
            raise DownloadError(
                f"cannot download {name} from {base_url} ({status}, {type(error).__name__}). Try again when "
                f"online: finished files are kept in {folder}. Or set ABM_DATA to a filled copy of that "
                "folder. The built-in sets (see `abm data`) and the quick profile need no network."
            ) from error
        except ValueError as error:
            raise DownloadError(
                f"{name} from {base_url} has the wrong SHA-256 hash and was discarded. If a proxy alters "
                "downloads, use another network, or set ABM_DATA to a filled cache."
            ) from error
        except OSError as error:
            raise DownloadError(
                f"{name} is absent or damaged in {folder}, and cannot be written there "
                f"({error.strerror or 'permission denied'}). Set ABM_DATA to a writable folder."
            ) from error
        return remotes[name].n_bytes

    total = sum(remote.n_bytes for remote in remotes.values())
    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel("WARNING")  # one progress bar, not a line for each file
    try:
        with (
            tqdm(total=total, desc="Downloading", unit="B", unit_scale=True, delay=1, leave=False) as bar,
            ThreadPoolExecutor(THREADS) as pool,
        ):
            for n_bytes in pool.map(download_one, names):
                bar.update(n_bytes)
    finally:
        logger.setLevel(level)
