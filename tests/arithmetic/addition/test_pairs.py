import numpy as np
import pytest

from carrylens.arithmetic.addition import carries
from carrylens.arithmetic.operations.adding import ADDITION
from carrylens.arithmetic.operations.pairs import draw_pairs, variables

VALUES = {"BaseAdd": carries.base_add, "ForceCarry": carries.force_carry, "Sum9": carries.sum9}


@pytest.mark.parametrize("variable", variables(ADDITION, 4, reach=4), ids=str)
def test_pairs_differ_in_their_variable_alone(variable):
    recipients, donors = draw_pairs(np.random.default_rng(0), ADDITION, 400, 4, variable)
    differs = (recipients.a != donors.a) | (recipients.b != donors.b)
    assert np.flatnonzero(differs.any(0)).tolist() == [variable.column]
    own, given = (VALUES[variable.task](q)[:, variable.column] for q in (recipients, donors))
    assert (own != given).all()
    if variable.task != "BaseAdd":
        other = VALUES["Sum9" if variable.task == "ForceCarry" else "ForceCarry"]
        assert not (other(recipients) | other(donors))[:, variable.column].any()
    moved = (carries.answer(recipients) != carries.answer(donors))[:, variable.place].mean()
    # Sum9 passes on a carry only if there is one, and half its pairs check just that.
    assert moved == (pytest.approx(0.5, abs=0.1) if variable.task == "Sum9" else 1)
