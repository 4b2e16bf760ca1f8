import json
import math

import pytest

from jitterlab.studies.claims import Claim, SetApart, predicted, study_result


@pytest.mark.parametrize(
    ("relation", "tolerance", "holding"),
    [
        ("about", 0, [20]),
        ("about", 2, [18, 19, 20, 21, 22]),
        ("over", 0, [21, 22, 90]),
        ("over", 2, [19, 20, 21, 22, 90]),
        ("at least", 0, [20, 21, 22, 90]),
        ("at least", 2, [18, 19, 20, 21, 22, 90]),
        ("under", 0, [-5, 18, 19]),
        ("under", 2, [-5, 18, 19, 20, 21]),
        ("at most", 0, [-5, 18, 19, 20]),
        ("at most", 2, [-5, 18, 19, 20, 21, 22]),
    ],
)
def test_a_claim_holds_on_the_side_that_its_relation_names_and_never_when_unknown(relation, tolerance, holding):
    ours = [-5, 18, 19, 20, 21, 22, 90, math.nan]
    assert [each for each in ours if predicted("gain", 20, each, tolerance, relation=relation).holds] == holding


def test_what_is_set_apart_is_shown_with_its_passage_and_not_counted():
    claims = [Claim("sum", 1, 1, 0, "recomputed"), predicted("gain", 20, 15, 0, relation="over")]
    apart = [SetApart("area", "contradicted", "Table 9", "Its rows do not add up to its total.", 3.9, 15.6)]
    plain = study_result("paper", claims, {}, {}, [], {})
    result = study_result("paper", claims, {}, {}, [], {}, set_apart=apart)
    counts = {"study": "paper", "claims": 2, "holding": 1, "predicted": 1, "predicted_holding": 0}
    assert result.summary == plain.summary == counts
    assert list(plain.tables) == ["claims"]
    assert list(result.tables["claims"]["relation"]) == ["about", "over"]
    assert json.loads(result.to_json())["tables"]["set_apart"] == [apart[0]._asdict()]
    assert "Table 9" in repr(result)
    assert "Not counted: 1" in result.headline
