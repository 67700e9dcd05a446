"""What each command does. Each imports its own needs, so that none waits for another's."""

import json
import logging
import shlex
import socket
from collections.abc import Sequence
from dataclasses import asdict
from importlib import import_module
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from geocnn.config import (
    DEFAULT_CONFIG,
    LabelOptions,
    NetworkFiles,
    PredictOptions,
    ReadOptions,
    Scope,
    config_path,
    load_config,
    split_settings,
)
from geocnn.errors import InputError
from geocnn.io.posts import PostReader
from geocnn.io.schema import KEPT, POST_TYPES
from geocnn.io.source import find_files
from geocnn.io.writing import check_output, replacing, write_table

log = logging.getLogger(__name__)


def train(
    config: str = DEFAULT_CONFIG,
    out: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    test_predictions: str | None = None,
    **flags: Any,
) -> None:
    chosen, name = load_config(config, **flags), config_path(config, flags.get("model")).stem
    if out is None:
        names = (f"runs/{name}" if number == 1 else f"runs/{name}-{number}" for number in count(1))
        out = next(path for path in names if overwrite or not Path(path).exists())
    check_output(test_predictions, find_files(chosen.posts))  # a misspelt name should not wait for Lightning to load

    from geocnn.training.processes import is_chief
    from geocnn.training.resumable import train_into

    if not is_chief(chosen):
        logging.getLogger("geocnn").setLevel(logging.ERROR)
    trained = train_into(Path(out).expanduser(), chosen, name, resume=resume, overwrite=overwrite)
    if is_chief(chosen):
        if test_predictions:
            write_table([trained.test_predictions], test_predictions)
        if trained.run.metadata.calibrated:
            evaluate([out], style="brief")
        log.info(f"\nSaved {out}. Next: geocnn predict {shlex.quote(out)} YOUR_POSTS --top 5")


def evaluate(
    runs: Sequence[str], posts: Sequence[str] = (), style: str = "markdown", report: str | None = None, **flags: Any
) -> None:
    from geocnn.evaluation.evaluate import evaluate
    from geocnn.evaluation.tables import as_frame, as_markdown
    from geocnn.runs.folder import open_run

    _check_report(report)
    evaluations = evaluate(list(map(open_run, runs)), posts or None, *split_settings(flags, ReadOptions, Scope))
    summaries = [evaluation.summary for evaluation in evaluations]
    if report:
        from geocnn.web.reports import evaluation_page

        _write_report(report, evaluation_page(evaluations))
    if style == "csv":
        write_table([as_frame(summaries)], None)
    else:
        print(json.dumps(summaries, indent=1) if style == "json" else as_markdown(summaries, style == "brief"))


def predict(
    run: str,
    posts: Sequence[str],
    keep: Sequence[str] = (),
    out: str | None = None,
    report: str | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
    **flags: Any,
) -> None:
    reading, answering = split_settings(flags, ReadOptions, PredictOptions)
    check_output(out, find_files(posts))
    _check_report(report)
    if scheduler and answering.context != "none":
        raise InputError("--context: with --scheduler each worker sees only its own file; run it in one process")

    from geocnn.inference.answers import predictions
    from geocnn.runs.folder import open_run

    opened = open_run(run)
    predictor, reader = opened.predictor(device), PostReader(reading, keep, opened.metadata.config.extra)
    _say_caveats(opened)
    if report:
        from geocnn.web.reports import ExpectedCounts

        counts = ExpectedCounts(predictor, opened.metadata)
    if scheduler:
        tables = _extra("cluster", "cluster").predict_on(scheduler, run, posts, reader, answering)
    else:
        observe = counts.add if report else None
        tables = predictions(predictor, reader, reader.files(posts), answering, observe, as_they_come="-" in posts)
    write_table(tables, out)
    for cause, rows in reader.skipped.items():
        log.info(f"{rows:,} left out: {cause}")
    if reader.geotagged and answering.context == "none" and "own_visits" in _evidence_of(opened):
        log.info(f"{reader.geotagged:,} posts have a geotag; with --context past or all, they help place the others.")
    if reader.absent_extra:
        log.info(f"The run also reads {', '.join(reader.absent_extra)}, which these posts do not have.")
    if report:
        _write_report(report, counts.page(run))


def serve(run: str, host: str = "127.0.0.1", port: int = 8000, device: str = "cpu") -> None:
    from geocnn.geotagger import Geotagger

    service, tagger = _extra("serve", "service"), Geotagger.load(run, device)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}, port {port} ({error}); give another --port or --host") from None
    _say_caveats(tagger.run)
    log.info(f"Serving {run} at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    service.serve(tagger, listener)


def update(
    run: str, out: str, posts: Sequence[str] = (), landmarks: str | None = None, overwrite: bool = False, **flags: Any
) -> None:
    from geocnn.runs.folder import open_run, reserved, save_run
    from geocnn.training.updating import updated

    (network, reading), folder = split_settings(flags, NetworkFiles, ReadOptions), Path(out).expanduser()
    with reserved(folder, overwrite):
        save_run(updated(open_run(run), posts or None, landmarks, asdict(network), reading), folder, overwrite)
    log.info(f"Saved {out}.")


def label(posts: Sequence[str], landmarks: str, keep: Sequence[str] = (), out: str | None = None, **flags: Any) -> None:
    from geocnn.data.labels import label
    from geocnn.io.landmarks import read_landmarks

    reading, rule = split_settings(flags, ReadOptions, LabelOptions)
    keep = [name for name in keep if name not in POST_TYPES]
    reader = PostReader(reading, keep)
    check_output(out, [*find_files(posts), landmarks])
    places = read_landmarks(landmarks)
    labelled = label(reader.whole(reader.files(posts)), places, rule, f"{', '.join(posts)} and {landmarks}")
    write_table([labelled.posts.drop("landmark", "label_status").rename({KEPT + name: name for name in keep})], out)
    log.info(labelled.account(reader.skipped))


def _extra(name: str, module: str) -> ModuleType:
    try:
        return import_module(f"geocnn.serving.{module}")
    except ModuleNotFoundError as error:
        raise InputError(f'this needs {error.name}: in a checkout of geocnn, pip install ".[{name}]"') from None


def _evidence_of(run: Any) -> Sequence[str]:
    config = run.metadata.config
    return config.evidence if config.model == "fusion" and config.posts else ()


def _say_caveats(run: Any) -> None:
    from geocnn.runs.run import UNCALIBRATED

    if run.metadata.synthetic:
        log.info(f"{run.label} was trained on the synthetic demo city: its landmarks are invented.")
    if not run.metadata.calibrated:
        log.info(UNCALIBRATED)


def _check_report(path: str | None) -> None:
    if path and Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the name of a report must end in .html")


def _write_report(path: str, page: str) -> None:
    with replacing(path) as file:
        file.write(page.encode())
    log.info(f"Wrote {path}.")
