"""A team's custom test that takes each arm's sums, and so is called once for all the replicates."""

from dataclasses import dataclass

import numpy as np

from aavalid.analysis.calling import CustomFunction
from aavalid.model.custom import Sums
from aavalid.stats.arrays import Floats
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch
from aavalid.stats.lifts import Arm
from aavalid.stats.limits import Effect
from aavalid.stats.measurements import Measurements
from aavalid.stats.methods.arms import ArmReplicates
from aavalid.stats.methods.base import Estimates, Options
from aavalid.stats.methods.means import MeanTest
from aavalid.stats.methods.moments import Moments


class SumsTest(MeanTest):
    """The sums are of the values after caps, logs and adjustment."""

    judges_lifts = False

    def __init__(self, data: Measurements, options: Options, function: CustomFunction) -> None:
        super().__init__(data, options)
        self.function = function

    def from_sums(self, sums: Floats, design: Design, batch: Batch) -> "SumsReplicates":
        moments = self.moments(sums, design)
        return SumsReplicates(self, moments, self.from_moments(moments, batch))

    def sums_of(self, moments: Moments, place: int, arm: Arm, treated: Arm) -> Sums:
        """`treated` is the arm under a lift, which shifts its values and scales their spread."""
        size, sums, products = moments.size[place], moments.sums[place], moments.products[place]
        crossed, squares = (products[..., 0, -1], products[..., -1, -1]) if self.is_ratio else (sums[..., 0], size)
        scale = np.sqrt(np.divide(treated.variance, arm.variance, np.ones_like(size), where=arm.variance > 0))
        shift = treated.level - scale * arm.offset
        return Sums(
            count=size.ravel(),
            sum=(treated.level * arm.exposure).ravel(),
            sum_squares=(scale**2 * products[..., 0, 0] + 2 * scale * shift * crossed + shift**2 * squares).ravel(),
            denominator_sum=arm.exposure.ravel(),
            denominator_sum_squares=squares.ravel(),
            sum_products=(scale * crossed + shift * squares).ravel(),
        )


@dataclass(frozen=True)
class SumsReplicates:
    test: SumsTest
    moments: Moments
    arms: ArmReplicates

    @np.errstate(divide="ignore", invalid="ignore")
    def estimates(self, lift: float = 0.0, effect: Effect = "absolute") -> Estimates:
        control, treatment = self.arms.treated(lift)
        sums = (
            self.test.sums_of(self.moments, 0, self.arms.control, control),
            self.test.sums_of(self.moments, 1, self.arms.treatment, treatment),
        )
        differences = treatment.offset - control.offset
        p_values = self.test.function.p_values(*sums, count=differences.size).reshape(differences.shape)
        is_testable = (control.size > 1) & (treatment.size > 1)
        return self.test.function.estimates(
            np.where(is_testable, p_values, np.nan), differences, (control.size, treatment.size), is_lifted=bool(lift)
        )

    def estimates_of_truth(self, lift: float, effect: Effect) -> None:
        return None
