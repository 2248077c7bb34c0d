"""The launches of one shape of call, bound once so that each call only adds its arrays."""

import functools
from collections.abc import Callable
from typing import Any

from ..runtime import cuda, cuda_launch
from ..runtime.cuda_launch import ADDRESS, INTEGER, Launch, Parameter
from . import cuda_routes as routes
from . import cuda_sources as sources
from .cuda_routes import Out
from .cuda_sources import Variant
from .cuda_workspace import Workspace
from .kinds import Kind

# start(out, indices, values, call_id) queues the kernels for the arrays at these addresses, or for
# one value. It marks the indices as read right after the kernel that checks them, so the host need
# not wait for those that follow.
Start = Callable[[int, int, Any, int], None]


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
        self.plan = count, bins, *strides, *workspace.refused_addresses, *route.plan_words()
        self.scalar_code = sources.total_dtype(kind).char if kind.is_float else INTEGER
        first = ADDRESS, ADDRESS, self.scalar_code if kind.values is None else ADDRESS
        self.accumulate = self.bound(sources.accumulate, first, route.blocks, route.shared_bytes)

    def bound(
        self,
        source: Callable,
        first: tuple[Parameter, ...],
        blocks: int,
        shared_bytes: int = 0,
        threads: int = sources.BLOCK,
    ) -> Launch:
        """After its `first` parameters, a kernel takes the plan, the call's id and any lists."""
        workspace, variant = self.workspace, self.route.variant
        kernel = _kernel(source, self.kind, variant, workspace.device, workspace.gpu.shared_bytes)
        parameters = (
            [*first, self.plan, INTEGER, ADDRESS] if variant.lists else [*first, self.plan, INTEGER]
        )
        return cuda_launch.bound(kernel, blocks, threads, parameters, shared_bytes)

    def into_out(self) -> Start:
        accumulate, record = self.accumulate, self.workspace.mark_indices_read

        def alone(out: int, indices: int, values: Any, call_id: int) -> None:
            accumulate(out, indices, values, call_id)
            record()

        if self.kind.drops:
            return accumulate
        if self.route.blocks == 1:  # one block checks for itself
            return alone
        check = self.bound(sources.check, (ADDRESS,), self.workspace.survey_blocks(self.count))

        def after_a_check(out: int, indices: int, values: Any, call_id: int) -> None:
            check(indices, call_id)
            record()
            accumulate(out, indices, values, call_id)

        return after_a_check

    def through_scratch(self) -> Start:
        accumulate, workspace, route = self.accumulate, self.workspace, self.route
        blocks = -(-route.slots // (sources.COMMIT_BLOCK * sources.COMMIT_UNROLL))
        commit = self.bound(
            sources.commit, (ADDRESS, ADDRESS), blocks, threads=sources.COMMIT_BLOCK
        )

        def start(out: int, indices: int, values: Any, call_id: int) -> None:
            scratch = workspace.take_scratch(route.scratch_bytes)
            accumulate(scratch.ptr, indices, values, call_id)
            workspace.mark_indices_read()
            commit(out, scratch.ptr, call_id)
            workspace.return_scratch(scratch)

        return start

    def through_lists(self, without_lists: Callable[[], Start]) -> Start:
        accumulate, workspace, route = self.accumulate, self.workspace, self.route
        buckets, staged_bytes = route.slots, route.batch * sources.entry_bytes(self.kind)
        choose = self.bound(sources.choose, (ADDRESS,), 1, 4 * buckets)
        batches = -(-self.count // route.batch)
        sort = self.bound(sources.sort, (ADDRESS, ADDRESS), batches, staged_bytes + 4 * buckets)
        blocks = min(buckets, workspace.gpu.processors * sources.BUCKETS_RESIDENT)
        sizes = blocks, sources.BUCKET_BYTES, sources.BUCKET_BLOCK
        commit = self.bound(sources.commit_buckets, (ADDRESS, self.scalar_code), *sizes)
        counts = self.kind.values is None

        def start(out: int, indices: int, values: Any, call_id: int) -> None:
            try:
                lists = workspace.allocate(route.list_bytes)
            except MemoryError:
                return without_lists()(out, indices, values, call_id)
            rest = call_id, lists.ptr
            choose(indices, *rest)
            sort(indices, indices if counts else values, *rest)
            workspace.mark_indices_read()
            accumulate(out, indices, values, *rest)
            commit(out, values if counts else 1, *rest)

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
