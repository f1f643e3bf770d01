"""Work on several columns at once. NumPy and Arrow let go of the interpreter while they compute."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pyarrow as pa

# With fewer rows the threads would mostly wait for the interpreter. Each holds a few copies of a column, so few do.
_LEAST_ROWS, _MOST_THREADS = 10_000, 8


def ahead[A](items: Iterator[A]) -> Iterator[A]:
    """The next item is made while this one is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(list, islice(items, 1))
        while made := coming.result():
            coming = pool.submit(list, islice(items, 1))
            yield made.pop()


def in_threads[A, B](work: Callable[[A], B], items: Iterable[A], rows: int) -> list[B]:
    """`rows` is the length of the columns that `work` handles."""
    if rows < _LEAST_ROWS:
        return list(map(work, items))
    with ThreadPoolExecutor(min(_MOST_THREADS, pa.cpu_count())) as pool:
        return list(pool.map(work, items))
