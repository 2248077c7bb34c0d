"""The launches of one shape of call, bound once so that each call only adds its arrays."""

import functools
from collections.abc import Callable
from typing import Any

from ..runtime import cuda
from . import cuda_routes as routes
from . import cuda_sources as sources
from .cuda_desk import Desk
from .cuda_routes import Out
from .cuda_sources import Variant
from .kinds import Kind

# start(out, indices, values, ticket) queues the kernels, and records the desk's `surveyed` behind
# the one that finds a bad index. The others run on while the host goes its way.
Start = Callable[[Any, Any, Any, int], None]


class _Launches:
    def __init__(
        self, desk: Desk, kind: Kind, bins: int, count: int, strides: tuple, route: routes.Route
    ) -> None:
        self.desk, self.kind, self.count, self.route = desk, kind, count, route
        self.plan = cuda.struct(count, bins, *strides, *desk.refused_addresses, *route.plan_words())
        self.accumulate = self.bound(sources.accumulate, route.blocks, route.shared_bytes)

    def bound(
        self, source: Callable, blocks: int, shared_bytes: int = 0, threads: int = sources.BLOCK
    ) -> Callable:
        desk = self.desk
        kernel = _kernel(source, self.kind, self.route.variant, desk.device, desk.gpu.shared_bytes)
        return cuda.bound(kernel, blocks, threads, shared_bytes)

    def into_out(self, is_checked: bool) -> Start:
        accumulate, plan, record = self.accumulate, self.plan, self.desk.surveyed.record

        def alone(out: Any, indices: Any, values: Any, ticket: int) -> None:
            accumulate((out, indices, values, plan, ticket))
            if not is_checked:
                record()

        if is_checked or self.route.blocks == 1:  # one block checks for itself
            return alone
        check = self.bound(sources.check, self.desk.survey_blocks(self.count))

        def after_a_check(out: Any, indices: Any, values: Any, ticket: int) -> None:
            check((indices, plan, ticket))
            record()
            accumulate((out, indices, values, plan, ticket))

        return after_a_check

    def through_scratch(self) -> Start:
        accumulate, plan, desk, route = self.accumulate, self.plan, self.desk, self.route
        blocks = -(-route.slots // (sources.COMMIT_BLOCK * sources.COMMIT_UNROLL))
        commit = self.bound(sources.commit, blocks, threads=sources.COMMIT_BLOCK)

        def start(out: Any, indices: Any, values: Any, ticket: int) -> None:
            scratch = desk.take_scratch(route.scratch_bytes)
            accumulate((scratch.ptr, indices, values, plan, ticket))
            desk.surveyed.record()
            commit((out, scratch.ptr, plan, ticket))
            desk.return_scratch(scratch)

        return start

    def through_lists(self, without_lists: Callable[[], Start]) -> Start:
        import cupy

        accumulate, plan, desk, route = self.accumulate, self.plan, self.desk, self.route
        buckets, staged_bytes = route.slots, route.batch * sources.entry_bytes(self.kind)
        choose = self.bound(sources.choose, 1, 4 * buckets)
        sort = self.bound(sources.sort, -(-self.count // route.batch), staged_bytes + 4 * buckets)
        blocks = min(buckets, desk.gpu.processors * sources.BUCKETS_RESIDENT)
        sizes = blocks, sources.BUCKET_BYTES, sources.BUCKET_BLOCK
        commit = self.bound(sources.commit_buckets, *sizes)
        counts, one = self.kind.values is None, sources.total_dtype(self.kind).type(1)

        def start(out: Any, indices: Any, values: Any, ticket: int) -> None:
            try:
                lists = cupy.cuda.alloc(route.list_bytes)
            except MemoryError:
                return without_lists()(out, indices, values, ticket)
            rest = plan, ticket, lists.ptr
            choose((indices, *rest))
            sort((indices, indices if counts else values, *rest))
            desk.surveyed.record()
            accumulate((out, indices, values, *rest))
            commit((out, values if counts else one, *rest))

        return start


def starter(
    desk: Desk, kind: Kind, bins: int, count: int, strides: tuple, out: Out, may_list: bool = True
) -> Start:
    """`strides` are those of the indices, the values and `out`."""
    route = routes.choose_route(kind, bins, count, out, desk.gpu, may_list)
    launches = _Launches(desk, kind, bins, count, strides, route)
    if route.variant.lists:
        return launches.through_lists(lambda: desk.starter(kind, bins, count, strides, out, False))
    if route.variant.into == "out":
        return launches.into_out(is_checked=out == "new")
    return launches.through_scratch()


@functools.cache
def _kernel(source: Callable, kind: Kind, variant: Variant, device: int, shared_limit: int) -> Any:
    kernel = cuda.kernel(source(kind, variant))
    kernel.max_dynamic_shared_size_bytes = shared_limit - kernel.shared_size_bytes  # per device
    return kernel
