"""A finding about shared settings, in sentences."""

from aavalid.messages.formats import NOTABLE_CHANGE, capitalized, counted, percent
from aavalid.model.findings import Finding


def finding_sentence(finding: Finding) -> str:
    return f"{finding_problem(finding)} {finding_advice(finding)}"


def finding_problem(finding: Finding) -> str:
    return (
        f"The team looks repeatedly at a test that is made for one look, so {percent(finding.false_positive_rate)} of "
        f"A/A tests come out significant, where {100 * finding.alpha:g}% should. "
        f"This affects {counted(len(finding.affected), 'metric')}."
    )


def finding_advice(finding: Finding, has_catalog: bool = True) -> str:
    where = ", under `defaults`" if has_catalog and len(finding.affected) > 1 else ""
    change = f"{capitalized(finding.description)}{where}"
    if not finding.metrics:
        return f"{change}. Each metric needs a remedy of its own too."
    text = f"{change}: that fixes {counted(len(finding.metrics), 'metric')}"
    if (lift := finding.detectable_lift_change) is not None and abs(lift) >= NOTABLE_CHANGE:
        size = f"{1 + lift:.1f} times as large" if lift > 0 else f"{percent(-lift)} smaller"
        text += f", and makes {'its' if len(finding.metrics) == 1 else 'their'} detectable lift {size}"
    return f"{text}."
