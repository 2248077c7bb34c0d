"""The launches of one shape of call, bound once so that each call only adds its arrays."""

import functools
from collections.abc import Callable
from typing import Any

from ..runtime import cuda
from . import cuda_routes as routes
from . import cuda_sources as sources
from .cuda_routes import Out
from .cuda_sources import Variant
from .cuda_workspace import Workspace
from .kinds import Kind

# start(out, indices, values, call_id) queues the kernels. It marks the indices as read right
# after the kernel that checks the indices, so the host need not wait for those that follow.
Start = Callable[[Any, Any, Any, int], None]


class _Launches:
    def __init__(
        self,
        workspace: Workspace,
        kind: Kind,
        bins: int,
        count: int,
        strides: tuple,
        route: routes.Route,
    ) -> None:
        self.workspace, self.kind, self.count, self.route = workspace, kind, count, route
        self.plan = cuda.struct(
            count, bins, *strides, *workspace.refused_addresses, *route.plan_words()
        )
        self.accumulate = self.bound(sources.accumulate, route.blocks, route.shared_bytes)

    def bound(
        self, source: Callable, blocks: int, shared_bytes: int = 0, threads: int = sources.BLOCK
    ) -> Callable:
        workspace = self.workspace
        kernel = _kernel(
            source, self.kind, self.route.variant, workspace.device, workspace.gpu.shared_bytes
        )
        return cuda.bound(kernel, blocks, threads, shared_bytes)

    def into_out(self) -> Start:
        accumulate, plan, record = self.accumulate, self.plan, self.workspace.mark_indices_read

        def alone(out: Any, indices: Any, values: Any, call_id: int) -> None:
            accumulate((out, indices, values, plan, call_id))
            record()

        if self.kind.drops or self.route.blocks == 1:  # one block checks for itself
            return alone
        check = self.bound(sources.check, self.workspace.survey_blocks(self.count))

        def after_a_check(out: Any, indices: Any, values: Any, call_id: int) -> None:
            check((indices, plan, call_id))
            record()
            accumulate((out, indices, values, plan, call_id))

        return after_a_check

    def through_scratch(self) -> Start:
        accumulate, plan, workspace, route = self.accumulate, self.plan, self.workspace, self.route
        blocks = -(-route.slots // (sources.COMMIT_BLOCK * sources.COMMIT_UNROLL))
        commit = self.bound(sources.commit, blocks, threads=sources.COMMIT_BLOCK)

        def start(out: Any, indices: Any, values: Any, call_id: int) -> None:
            scratch = workspace.take_scratch(route.scratch_bytes)
            accumulate((scratch.ptr, indices, values, plan, call_id))
            workspace.mark_indices_read()
            commit((out, scratch.ptr, plan, call_id))
            workspace.return_scratch(scratch)

        return start

    def through_lists(self, without_lists: Callable[[], Start]) -> Start:
        accumulate, plan, workspace, route = self.accumulate, self.plan, self.workspace, self.route
        buckets, staged_bytes = route.slots, route.batch * sources.entry_bytes(self.kind)
        choose = self.bound(sources.choose, 1, 4 * buckets)
        sort = self.bound(sources.sort, -(-self.count // route.batch), staged_bytes + 4 * buckets)
        blocks = min(buckets, workspace.gpu.processors * sources.BUCKETS_RESIDENT)
        sizes = blocks, sources.BUCKET_BYTES, sources.BUCKET_BLOCK
        commit = self.bound(sources.commit_buckets, *sizes)
        counts, one = self.kind.values is None, sources.total_dtype(self.kind).type(1)

        def start(out: Any, indices: Any, values: Any, call_id: int) -> None:
            try:
                lists = workspace.allocate(route.list_bytes)
            except MemoryError:
                return without_lists()(out, indices, values, call_id)
            rest = plan, call_id, lists.ptr
            choose((indices, *rest))
            sort((indices, indices if counts else values, *rest))
            workspace.mark_indices_read()
            accumulate((out, indices, values, *rest))
            commit((out, values if counts else one, *rest))

        return start


def starter(
    workspace: Workspace,
    kind: Kind,
    bins: int,
    count: int,
    strides: tuple,
    out: Out,
    may_list: bool = True,
) -> Start:
    """`strides` are those of the indices, the values and `out`."""
    route = routes.choose_route(kind, bins, count, out, workspace.gpu, may_list)
    launches = _Launches(workspace, kind, bins, count, strides, route)
    if route.variant.lists:
        return launches.through_lists(
            lambda: workspace.starter(kind, bins, count, strides, out, False)
        )
    if route.variant.into == "out":
        return launches.into_out()
    return launches.through_scratch()


@functools.cache
def _kernel(source: Callable, kind: Kind, variant: Variant, device: int, shared_limit: int) -> Any:
    kernel = cuda.kernel(source(kind, variant))
    kernel.max_dynamic_shared_size_bytes = shared_limit - kernel.shared_size_bytes  # per device
    return kernel
