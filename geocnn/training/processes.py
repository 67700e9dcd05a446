"""The processes and threads that a training runs on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import polars as pl
import torch
from lightning.pytorch.plugins.environments import SLURMEnvironment

from geocnn.config import Config, NetworkFiles
from geocnn.errors import InputError


def is_chief(config: Config) -> bool:
    """Of the processes that train together, each running the same command, one reports and saves."""
    if config.devices * config.nodes == 1:  # whatever rank a scheduler has given it
        return True
    is_launched_by_slurm = "SLURM_PROCID" in os.environ and SLURMEnvironment.detect()
    ranks = ["SLURM_PROCID"] if is_launched_by_slurm else ["LOCAL_RANK", "GROUP_RANK", "NODE_RANK"]
    return not any(int(os.environ.get(name, 0)) for name in ranks)


def check_rereadable(config: Config) -> None:
    """Several processes each read all the data, and a pipe can be read only once."""
    paths = [*config.posts, config.landmarks, *(getattr(config, field.name) for field in fields(NetworkFiles))]
    for path in paths if config.devices * config.nodes > 1 else ():
        if path and (path == "-" or Path(path).is_fifo()):
            raise InputError(f"{path}: with --devices or --nodes, each process reads the data; give a file, not a pipe")


@contextmanager
def fair_threads() -> Iterator[None]:
    """Keep torch to the cores that a container allows, or to one thread if its threads would spin while they wait."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, pl.thread_pool_size()) if "OMP_WAIT_POLICY" in os.environ else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
