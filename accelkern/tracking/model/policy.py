"""How large a change of each case has to be to count, and whether it may block."""

import dataclasses
import math
import re
from collections.abc import Mapping

from .case import WALL, Case
from .errors import UserError

# The default ratios of times. A GPU's own clock is steadier than the host's.
HOST_FACTOR, GPU_FACTOR = 1.05, 1.02
# The least for the wall time of a GPU call, which differs much between processes.
WALL_FACTOR = 1.1


@dataclasses.dataclass(frozen=True)
class Policy:
    """The verdict and the dashboard both ask this.

    `thresholds` is asv's `regressions_thresholds`: by a pattern that matches the start of a case's
    name, a share such as 0.1, or None to report a change and never block. As in asv, the largest
    of several that match holds, and a name may be followed by "@" and the branch.
    """

    thresholds: Mapping[str, float | None] = dataclasses.field(default_factory=dict)
    # Overrides every number, the defaults too.
    factor: float | None = None
    branch: str = ""

    def __post_init__(self) -> None:
        if self.factor is not None and not 1 < self.factor < math.inf:
            raise UserError(f"The factor is {self.factor}, but must be above 1: 1.05 is 5%.")
        for pattern, share in self.thresholds.items():
            if share is not None and (type(share) not in (int, float) or not 0 <= share < math.inf):
                raise UserError(
                    f"regressions_thresholds gives {pattern!r} the value {share!r}. "
                    "It must be a share, such as 0.1 for 10%, or null for report-only."
                )
            try:
                re.compile(pattern)
            except re.error as error:
                raise UserError(f"regressions_thresholds: {pattern!r}: {error}.") from None

    def threshold(self, name: str, is_timed_by_gpu: bool = False) -> float:
        """The logarithm of the ratio from which a change counts."""
        shares = [share for share in self.matching(name).values() if share is not None]
        default = GPU_FACTOR if is_timed_by_gpu else HOST_FACTOR
        return math.log(self.factor or (1 + max(shares) if shares else default))

    def threshold_of(self, case: Case) -> float:
        threshold = self.threshold(case.name, case.is_timed_by_gpu)
        return max(threshold, math.log(WALL_FACTOR)) if case.measure == WALL else threshold

    def may_block(self, case: Case) -> bool:
        """The memory that a call allocates blocks only by a pattern that speaks of memory."""
        is_asked = not case.is_allocation or any("memory" in p for p in self.matching(case.name))
        return is_asked and self.blocks(case.name) and self.blocks(case.main.name)

    def blocks(self, name: str) -> bool:
        return None not in self.matching(name).values()

    def matching(self, name: str) -> dict[str, float | None]:
        """The thresholds that apply to a case. Its name, pasted as it is, is a pattern too."""
        return {
            pattern: share
            for pattern, share in self.thresholds.items()
            if pattern == name or any(re.match(pattern, n) for n in (name, f"{name}@{self.branch}"))
        }
