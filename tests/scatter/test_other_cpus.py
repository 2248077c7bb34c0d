from tests.runtime.test_processes import python


def test_seven_threads_on_a_cpu_with_no_vector_extensions():
    """Also the routes of more cores than a CI machine has: both rows and slices of the bins."""
    python(
        """
        from accelkern.runtime import threads
        from tests.scatter.oracle import assert_adds_like_numpy, draw_indices, draw_values

        threads.thread_count = lambda: 7
        for dtype in "float16", "int8":
            for bins in 50, 40_000, 300_000:
                indices = draw_indices("uniform", bins, 200_001)
                values = draw_values(indices.size, dtype)
                assert_adds_like_numpy(np, np.zeros(bins, dtype), indices, values)
        """,
        NUMBA_CPU_NAME="generic",
        NUMBA_NUM_THREADS=7,
    )
