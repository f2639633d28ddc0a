import math

import numpy as np
import pytest

from estimators import BiasModel, Design, InputError, Kind, precision

KINDS = ["experiment", "observational", "calibration"]
FAMILY = [BiasModel(0.1)]


def test_lists_names_and_defaults_give_the_design_of_arrays():
    short = Design(KINDS, [0.2, 0.1, 0.1], families=FAMILY)
    arrays = [[*Kind], [0.2, 0.1, 0.1], [-1, 0, 0], [-1, -1, -1], [1.0, 1.0, 1.0]]
    full = Design(*map(np.array, arrays), tuple(FAMILY))
    for name in ("kind", "se", "family", "partner", "count", "question", "dof"):
        assert getattr(short, name).tolist() == getattr(full, name).tolist()
    assert short.question.tolist() == [0, 0, -1]
    assert precision(short) == pytest.approx(25 + 25)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"family": [0, 1, 1]}, r"family\[1\].*from 0"),
        ({"family": [-1, -1, 0]}, r"family\[1\]"),
        ({"family": [0, 0.5, 0]}, "whole number"),
        ({"families": []}, "give a BiasModel"),
        ({"families": FAMILY * 2}, "give each study's `family`"),
        ({"families": [0.1]}, "must be a BiasModel"),
        ({"families": [BiasModel(-1)]}, r"families\[0\].bias_sd"),
        ({"families": [BiasModel(mismatch_sd=math.nan)]}, "mismatch_sd"),
        ({"kind": ["trial", 1, 2]}, "'trial' is no kind"),
        ({"kind": [0, 1, 3]}, r"kind\[2\]"),
        ({"se": [1, 1]}, "3 studies"),
        ({"se": [1, 0, 1]}, r"se\[1\] must be above 0"),
        ({"se": [1, None, 1]}, r"se\[1\]"),
        ({"se": "wide"}, "must hold numbers"),
        ({"count": [1, -1, 1]}, r"count\[1\]"),
        ({"dof": 0}, r"dof\[0\]"),
        ({"partner": [-1, -1, 3]}, "index of a study"),
        ({"partner": [-1, 2, -1]}, "no control"),
        ({"partner": [-1, -1, 0]}, "observational study"),
        ({"partner": [-1, -1, 1], "count": [1, 2, 1]}, "single studies"),
        ({"kind": [2, 1, 2], "partner": [1, -1, 1]}, "another control"),
        ({"question": [-1, 0, -1]}, r"question\[0\]"),
        ({"question": [1, 0, 1]}, "both a control and an effect"),
        ({"bias_correlation": 90}, "from 0 to 1"),
        ({"correlation_use": "known"}, "learnt"),
        ({"bias_correlation": 0.5, "families": [BiasModel(bias_correlation=0.2)]}, "from 0.5 to 1"),
    ],
)
def test_a_design_that_makes_no_sense_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Design(**{"kind": KINDS, "se": 0.1, "families": FAMILY} | changes)


def test_a_paired_control_asks_its_partners_question_until_it_is_taken_alone():
    design = Design(KINDS, 0.1, partner=[-1, -1, 1], families=FAMILY, question=[2, 2, -1])
    assert design.question.tolist() == [2, 2, 2]
    assert design.take(np.array([2, 1])).partner.tolist() == [1, -1]
    alone = design.take(np.array([2]))
    assert (alone.partner[0], alone.question[0]) == (-1, -1)
