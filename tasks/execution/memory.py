"""Returns freed memory to the operating system."""

import pyarrow as pa


def release_freed_memory() -> None:
    """Arrow's allocator and the C library's each keep what the other cannot reuse."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
