"""A run on disk: JSON and safetensors, so that opening one runs no code.

run.json             the format version, the config, and the shape of everything else
landmarks.json       the city's list
model.safetensors    weights and tables
scored.safetensors   after a refit, the model that the scores are of
held_out.safetensors first answers to held-out posts, which set the bar for --precision
val.safetensors      how the val rows were ranked
test.safetensors     how the test rows were
profile.safetensors  train posts by landmark and hour
metrics.csv          a line an epoch
"""

import json
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
import safetensors.numpy
from filelock import FileLock, Timeout

from geocnn import __version__
from geocnn.config import Config
from geocnn.data.piles import Pile
from geocnn.errors import InputError
from geocnn.outcomes import Calibration
from geocnn.precision import Period
from geocnn.upgrade import upgrade

FORMAT = 2
MANIFEST = "run.json"
LANDMARK_TYPES = {
    "id": pl.String,
    "name": pl.String,
    "lat": pl.Float64,
    "lon": pl.Float64,
    "category": pl.String,
}


@dataclass(frozen=True)
class About:
    """The small facts of a run."""

    name: str  # of its config
    config: Config
    timezone: str
    calibration: Calibration
    epochs: int
    fingerprint: int  # of the data
    period: Period  # of the posts that the model was trained on
    piles: list[Pile]  # points that stand for the whole city
    updated: bool = False  # since it was scored
    appendix: list[dict[str, Any]] = field(default_factory=list)

    @property
    def synthetic(self) -> bool:
        """Whether it was trained on the demo city."""
        return not self.config.posts


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse to replace anything but a run, and that only when asked to."""
    if (path / MANIFEST).is_file():
        if not overwrite:
            raise InputError(f"{path}: a run is already there; give another --out, or --overwrite")
        if Path.cwd().is_relative_to(path.resolve()):
            raise InputError(f"{path}: cannot replace the current folder; give another --out")
    elif path.exists() and (path.is_file() or any(path.iterdir()) or path.samefile(".")):
        raise InputError(f"{path}: it exists and is not a run folder; give another --out")


@contextmanager
def reserved(path: Path, overwrite: bool) -> Iterator[None]:
    """Hold `path` for one run, and refuse it if another process is writing a run there."""
    check_free(path, overwrite)
    lock = path.resolve().with_name(f".{path.resolve().name}.lock")
    try:
        holder = FileLock(lock, blocking=False).acquire()
    except Timeout:
        raise InputError(f"{path}: another process is training a run there; give another --out") from None
    with holder:
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


def save_run(path: Path, about: About, landmarks: pl.DataFrame, parts: dict[str, Any], metrics: str) -> None:
    """Write a run, whole or not at all. Each of `parts` is a dataclass or dict, with arrays anywhere inside."""
    files = {
        "landmarks.json": json.dumps(landmarks.to_dict(as_series=False)).encode(),
        "metrics.csv": metrics.encode(),
    }
    shapes = {}
    for name, part in parts.items():
        shapes[name], files[f"{name}.safetensors"] = _pack(part)
    checksums = {name: zlib.crc32(content) for name, content in files.items()}
    manifest = {"format": FORMAT, "geocnn": __version__, "about": about, "parts": shapes, "crc32": checksums}
    files[MANIFEST] = msgspec.json.format(msgspec.json.encode(manifest), indent=1)

    path = path.resolve()
    draft, old = (path.with_name(f".{path.name}.{os.getpid()}.{stage}") for stage in ("new", "old"))
    draft.mkdir(parents=True)
    try:
        for name, content in files.items():
            with (draft / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
            path.rename(old)
        draft.rename(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror})") from None
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        for folder in (draft, old):
            shutil.rmtree(folder, ignore_errors=True)


def _pack(part: Any) -> tuple[Any, bytes]:
    arrays: dict[str, np.ndarray] = {}

    def name(array: np.ndarray) -> str:
        arrays[str(len(arrays))] = np.ascontiguousarray(array)
        return str(len(arrays) - 1)

    return msgspec.to_builtins(part, enc_hook=name), safetensors.numpy.save(arrays)


class RunFolder:
    """Reads a run, each part only when asked for."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        if not (self.path / MANIFEST).is_file():
            cause = f"not a run folder (it has no {MANIFEST})" if self.path.exists() else "no such run folder"
            raise InputError(f"{path}: {cause}; `geocnn train --out {path}` makes one")
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            newer = manifest["format"] > FORMAT
            if not newer:
                self._checksums, self._arrays = dict(manifest["crc32"]), {}
                if manifest["format"] == 1:
                    self._arrays = {name: self._load(name) for name in ("val", "test")}
                    upgrade(manifest, self._arrays)
                self.about, self._shapes = msgspec.convert(manifest["about"], About), dict(manifest["parts"])
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
            raise self._damaged(MANIFEST, str(error)) from None
        if newer:
            raise InputError(
                f"{path}: saved in the newer format {manifest['format']}; upgrade geocnn, which reads up to {FORMAT}"
            )
        self.landmarks = pl.DataFrame(json.loads(self.read("landmarks.json")), schema=LANDMARK_TYPES)

    def read(self, name: str) -> bytes:
        if not (self.path / name).is_file():
            raise self._damaged(name, "the file is missing")
        content = (self.path / name).read_bytes()
        if zlib.crc32(content) != self._checksums.get(name):
            raise self._damaged(name, "it has changed since it was saved")
        return content

    def _load(self, name: str) -> dict[str, np.ndarray]:
        return safetensors.numpy.load(self.read(f"{name}.safetensors"))

    def __contains__(self, part: str) -> bool:
        return part in self._shapes

    def part(self, name: str, kind: Any) -> Any:
        arrays = self._arrays.get(name) or self._load(name)
        try:
            return msgspec.convert(self._shapes[name], kind, dec_hook=lambda _, key: arrays[key], str_keys=True)
        except (KeyError, msgspec.ValidationError) as error:
            raise self._damaged(MANIFEST, str(error)) from None

    def _damaged(self, name: str, cause: str) -> InputError:
        return InputError(f"{self.path / name}: the run is damaged ({cause}); copy it again, or train again")
