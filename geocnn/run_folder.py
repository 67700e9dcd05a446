"""A run on disk: JSON and safetensors, so that opening one runs no code.

run.json             the format version, the config, and the shape of everything else
landmarks.json       the city's list
model.safetensors    weights and tables
val.safetensors      how the val rows were ranked, which sets the bar for --precision
test.safetensors     how the test rows were
profile.safetensors  train posts by landmark and hour
metrics.csv          a line an epoch
"""

import json
import os
import shutil
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
import safetensors.numpy

from geocnn import __version__
from geocnn.config import Config
from geocnn.errors import InputError
from geocnn.outcomes import Calibration

FORMAT = 1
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
    saw_test: bool  # whether the saved model may have learned from the rows that scored it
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
            path.rename(old)
        draft.rename(path)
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
                self.about = msgspec.convert(manifest["about"], About)
                self._shapes, self._checksums = dict(manifest["parts"]), dict(manifest["crc32"])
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

    def part(self, name: str, kind: Any) -> Any:
        arrays = safetensors.numpy.load(self.read(f"{name}.safetensors"))
        try:
            return msgspec.convert(self._shapes[name], kind, dec_hook=lambda _, key: arrays[key], str_keys=True)
        except (KeyError, msgspec.ValidationError) as error:
            raise self._damaged(MANIFEST, str(error)) from None

    def _damaged(self, name: str, cause: str) -> InputError:
        return InputError(f"{self.path / name}: the run is damaged ({cause}); copy it again, or train again")
