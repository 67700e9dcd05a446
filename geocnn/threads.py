"""Work on chunks with every core. Polars, numba and torch release the GIL, so threads suffice."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Queue
from threading import Thread
from typing import TypeVar

import numpy as np
import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")


def threaded_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, with few items in flight. Unlike `Executor.map`, a result never waits for the next item."""
    workers = pl.thread_pool_size()
    # glibc hands freed memory back to the system, to be faulted in again for the next item, unless it has seen
    # a block of this size come and go.
    np.empty(31 << 20, np.uint8)
    queue: Queue[Future[Result] | Exception | None] = Queue(workers)

    def feed() -> None:
        try:
            for item in items:
                queue.put(pool.submit(work, item))
            queue.put(None)
        except Exception as error:
            queue.put(error)

    with ThreadPoolExecutor(workers) as pool:
        Thread(target=feed, daemon=True).start()
        while (entry := queue.get()) is not None:
            if isinstance(entry, Exception):
                raise entry
            yield entry.result()
