"""A pass rate's margin, and whether a difference may be chance."""

from itertools import combinations, product

from agent_lessons.debugger.cases.chance import margin, p_value
from hypothesis import given, settings
from hypothesis import strategies as st
import pytest

scores = st.integers(1, 3).flatmap(lambda runs: st.tuples(st.integers(0, runs), st.just(runs)))


def test_the_margin_is_wilsons():
    assert [margin(8, 10), margin(5, 5), margin(0, 5)] == [(0.49, 0.943), (0.566, 1), (0, 0.434)]


@settings(max_examples=40)
@given(st.lists(st.tuples(scores, scores), min_size=1, max_size=3))
def test_the_p_value_is_what_dealing_the_runs_in_every_way_gives(pairs):
    deals = []
    for (passed, runs), (others_passed, others) in pairs:
        outcomes = [place < passed + others_passed for place in range(runs + others)]
        deals.append([sum(hand) for hand in combinations(outcomes, runs)])
    totals, seen = [sum(deal) for deal in product(*deals)], sum(first[0] for first, _ in pairs)
    tail = min(sum(total <= seen for total in totals), sum(total >= seen for total in totals))
    assert p_value(pairs) == pytest.approx(min(1, 2 * tail / len(totals)))
