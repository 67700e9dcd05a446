"""Every setting, declared once: each field is a YAML key, a flag and a line of `--help`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import available_timezones

import msgspec
import yaml
from msgspec import Meta

from geocnn.errors import InputError, suggest

SHIPPED = Path(__file__).parent / "configs"
DEFAULT_CONFIG = "cnn_meta.yaml"
GLOVE = "glove-twitter-200"

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Settings = TypeVar("Settings")


def _check_zone(setting: str, zone: str | None) -> None:
    if zone not in (None, "UTC") and zone not in (zones := available_timezones()):
        raise InputError(f"{setting}: no time zone is named {zone!r}{suggest(str(zone), zones)}")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Reading posts"""

    column: Annotated[tuple[str, ...], "read a column under another name, as in text=body"] = ()
    skip_bad: Annotated[bool, "count broken lines instead of stopping at the first"] = False
    date_order: Annotated[Literal["dmy", "mdy"] | None, "how to read dates such as 01/02/2019"] = None
    posts_timezone: Annotated[str, "the zone of times that carry no offset"] = "UTC"

    def __post_init__(self) -> None:
        _check_zone("posts_timezone", self.posts_timezone)


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """Labelling posts from their coordinates"""

    radius: Annotated[Positive, "metres within which a post belongs to the nearest landmark"] = 100.0
    keep_piles: Annotated[bool, "also label the point that apps give to a whole city"] = False


@dataclass(frozen=True, kw_only=True)
class Data:
    """Data"""

    posts: Annotated[tuple[str, ...], "a file, folder or glob of posts; without any, the demo city"] = ()
    landmarks: Annotated[str | None, "a CSV or GeoJSON list of landmarks"] = None
    split: Annotated[str, "random, time, user, or a column that holds train, val and test"] = "random"
    timezone: Annotated[str | None, "the city's zone, for local hours; by default found from the map"] = None
    demo_size: Annotated[int, Meta(ge=100), "posts in the synthetic demo city"] = 4000


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """Model"""

    model: Annotated[str, "the name of a file in geocnn/models"] = "cnn"
    vectors: Annotated[str, "a gensim name, a GloVe or word2vec file, corpus or random"] = GLOVE
    dimensions: Annotated[Count, "length of corpus and random word vectors"] = 200
    max_tokens: Annotated[Count, "tokens of a post that a CNN reads"] = 50
    min_count: Annotated[Count, "train posts that a word needs to enter the vocabulary"] = 1
    widths: Annotated[tuple[Count, ...], Meta(min_length=1), "filter widths"] = (1, 2, 3)
    filters: Annotated[Count, "filters of each width"] = 128
    use_text: Annotated[bool, "the CNN reads the text"] = True
    use_location: Annotated[bool, "the CNN reads the profile location"] = True
    use_hour: Annotated[bool, "the CNN reads the local hour"] = True
    use_weekday: Annotated[bool, "the CNN reads the local weekday"] = True
    use_source: Annotated[bool, "the CNN reads the posting app"] = True
    use_media: Annotated[bool, "the CNN reads whether a post has media"] = True
    hidden: Annotated[Count, "units of a hidden layer"] = 256
    ngrams: Annotated[Count, "longest run of words that naive Bayes counts"] = 1
    smoothing: Annotated[Positive, "count that naive Bayes adds to every n-gram"] = 0.01


@dataclass(frozen=True, kw_only=True)
class Training:
    """Training"""

    seed: Annotated[int, Meta(ge=0, lt=2**31), "seed of the split and of training"] = 0
    epochs: Annotated[Count, "most passes over the train rows"] = 60
    patience: Annotated[Count, "epochs without a better val score before stopping"] = 6
    batch_size: Annotated[Count, "posts in a step"] = 64
    learning_rate: Annotated[Positive, "Adam's step size"] = 0.001
    word_learning_rate: Annotated[Positive, "Adam's step size for the tables of words"] = 0.01
    dropout: Annotated[Share, "share of features dropped before the last layer"] = 0.5
    word_dropout: Annotated[Share, "share of words shown as unknown"] = 0.1
    field_dropout: Annotated[Share, "share of the other fields shown as missing"] = 0.1
    label_smoothing: Annotated[Share, "share of a label spread over the other landmarks"] = 0.0
    refit: Annotated[bool, "after scoring, train the saved model on every row"] = False


@dataclass(frozen=True, kw_only=True)
class Config(Training, Architecture, Labelling, Reading, Data):
    """All that decides a run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_zone("timezone", self.timezone)
        if bool(self.posts) != bool(self.landmarks):
            raise InputError("give both --posts and --landmarks, or neither for the demo city")
        if max(self.widths) > self.max_tokens:
            raise InputError(f"widths: {max(self.widths)} is more than max_tokens ({self.max_tokens})")


def settings(kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """Check `values`, which may be the strings of a command line, and build the dataclass `kind`."""
    defaults = {field.name: field.default for field in fields(kind)}  # type: ignore[arg-type]
    given = {}
    for key, value in values.items():
        name = str(key).replace("-", "_")
        if name not in defaults:
            raise InputError(f"unknown setting {key!r}{suggest(name, defaults)}")
        lone = isinstance(defaults[name], tuple) and not isinstance(value, list | tuple)
        given[name] = [value] if lone else value
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(re.sub(r"(.*) - at `\$\.(.*)`", r"\2: \1", str(error))) from None


def load_config(name: str | Path = DEFAULT_CONFIG, **overrides: Any) -> Config:
    """Read a config file, or the shipped config of that name, and apply `overrides` to it."""
    shipped = {path.name: path for path in SHIPPED.glob("*.yaml")}
    path = Path(name) if Path(name).is_file() else shipped.get(f"{str(name).removesuffix('.yaml')}.yaml")
    if path is None:
        raise InputError(f"{name}: no such file or shipped config{suggest(str(name), shipped)}")
    try:
        values = yaml.safe_load(path.read_bytes()) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{name}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise InputError(f"{name}: expected lines of the form `setting: value`")
    values = {str(key).replace("-", "_"): value for key, value in values.items()} | overrides
    if not values.get("posts") and "vectors" not in overrides and values.get("vectors", GLOVE) == GLOVE:
        values["vectors"] = "corpus"  # the demo city's words are invented, so GloVe has none of them
    try:
        return settings(Config, values)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
