"""Work on chunks with every core. Polars, numba and torch release the GIL, so threads suffice."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")

_owners: set[int] = set()  # processes in which geocnn has started polars' threads


def threaded_map(
    work: Callable[[Item], Result], items: Iterable[Item], initializer: Callable[[], object] | None = None
) -> Iterator[Result]:
    """Like `map`, with few items in flight. Unlike `Executor.map`, a result never waits for the next item.

    `initializer` runs once in each worker. The threads end when the iterator does, or when it is dropped.
    """
    workers = pl.thread_pool_size()
    queue: SimpleQueue[Future[Result] | Exception | None] = SimpleQueue()
    room, pool = Semaphore(workers), ThreadPoolExecutor(workers, initializer=initializer)

    def feed() -> None:
        try:
            for item in items:
                queue.put(pool.submit(work, item))  # raises once the pool is shut down
                room.acquire()
            queue.put(None)
        except Exception as error:
            queue.put(error)

    Thread(target=feed, daemon=True).start()
    try:
        while (entry := queue.get()) is not None:
            room.release()
            if isinstance(entry, Exception):
                raise entry
            yield entry.result()
    finally:
        pool.shutdown(cancel_futures=True)
        room.release(2)


def refuse_fork() -> None:
    """Call before working on tables. A forked child has none of its parent's threads, and would wait for them."""
    if _owners - {os.getpid()}:
        raise RuntimeError(
            "geocnn cannot run in a process forked from one that has used it: start the workers with "
            'multiprocessing.get_context("spawn"), or pass all posts to one call, which uses every core'
        )
    _owners.add(os.getpid())
