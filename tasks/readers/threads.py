"""Maps a function over columns in threads. Arrow's kernels release the GIL."""

from collections.abc import Callable, Collection

import pyarrow as pa

from pulse990.tasks.execution.parallel import map_in_threads

# On fewer rows, a kernel takes less time than a thread switch.
_MIN_ROWS_FOR_THREADS = 20_000


def map_columns[Key](
    function: Callable[[Key], pa.Array], keys: Collection[Key], row_count: int
) -> dict[Key, pa.Array]:
    """Return `function(key)` by key, in the order of `keys`."""
    use_threads = row_count >= _MIN_ROWS_FOR_THREADS
    columns = map_in_threads(function, keys) if use_threads else map(function, keys)
    return dict(zip(keys, columns, strict=True))
