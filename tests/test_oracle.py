"""The oracle passes right results and fails each kind of wrong one; the generator is truthful."""

import numpy as np
import pytest
import scenarios
from simulated import families
from simulated.controls import CONTROLS, a_chain_in_another_mode, correlated_regression
from simulated.generator import Model, contained, generate
from simulated.groups import PERMUTATION, Symmetry
from simulated.oracle import FLAGGED, NEEDLESS, RIGHT, SILENT, flattened, judge
from simulated.overlap import aligned
from simulated.writings import read, write


def judged(run, saved, verdict="resolved"):
    return judge(run.case, contained(run.case, saved, run.chains, "dict"), verdict)


def undone(run, spoil=lambda plain: plain):
    """The draws that never switched, under one random element of each symmetry, as saved."""
    case, plain, rng = run.case, run.case.truth, np.random.default_rng(0)
    for symmetry in case.symmetries:
        plain = symmetry.move(plain, symmetry.random(1, symmetry.size(plain), rng))
    plain = plain | {name: formula(plain) for name, formula in case.derived.items()}
    moving = {name for symmetry in case.symmetries for name in symmetry.axes} | set(case.derived)
    before = read(case.writings, case.saved)
    return write(case.writings, spoil(before | {name: plain[name] for name in moving}))


def test_one_seed_gives_one_run_whatever_its_names():
    first, second = (generate(families.hidden_markov, 3, naming=n) for n in ("own", "opaque"))
    assert not set(flattened(first.draws)) & set(flattened(second.draws))
    for name, values in flattened(first.draws).items():
        assert np.array_equal(values, flattened(second.draws)[second.case.names[name]])


@pytest.mark.parametrize("family", families.SYMMETRIC)
def test_the_truth_is_right_and_each_variable_left_behind_is_wrong(family):
    run = generate(family, 1, way="freely")
    before = read(run.case.writings, run.case.saved)
    assert judged(run, undone(run)) == (RIGHT, ())
    assert judged(run, run.case.saved, "unswitched").outcome == SILENT
    for name in {name for symmetry in run.case.symmetries for name in symmetry.axes}:
        torn = undone(run, lambda plain, name=name: plain | {name: before[name]})
        assert judged(run, torn).outcome == SILENT, name


@pytest.mark.parametrize("family", families.SYMMETRIC)
def test_a_labelling_that_knows_the_symmetry_but_not_the_truth_is_right(family):
    run = generate(family, 2, way="freely")
    case = run.case
    plain = aligned(case.symmetries, read(case.writings, case.saved), starts=2, rounds=3)
    plain |= {name: formula(plain) for name, formula in case.derived.items()}
    assert judged(run, write(case.writings, plain)) == (RIGHT, ())


def value(run, saved):
    names = run.case.names
    return run.model({names.get(n, n): values[5] for n, values in saved.items() if "/" not in n})


@pytest.mark.parametrize("family", families.SYMMETRIC + CONTROLS)
def test_the_model_has_the_symmetries_and_notices_a_tear(family):
    run = generate(family, 4, way="freely")
    case, original = run.case, value(run, run.case.saved)
    assert np.isfinite(original) and value(run, undone(run)) == pytest.approx(original, rel=1e-4)
    before = read(case.writings, case.saved)
    for symmetry in (symmetry for symmetry in case.symmetries if len(symmetry.axes) > 1):
        name, k = next(iter(symmetry.axes)), symmetry.size(before)
        element = np.roll(np.eye(k), 1, axis=0) if k > 1 else -np.eye(1)
        torn = before | {name: symmetry.move(before, element[None])[name]}
        assert value(run, write(case.writings, torn)) != pytest.approx(original, rel=1e-7)


def three_components(gap):
    def family(s):
        truth = {"mu": gap * np.arange(3) + s.noise(3), "sigma": np.exp(0.1 * s.noise(3))}
        truth["slope"] = s.real(3)
        return Model(truth, None, [Symmetry(PERMUTATION, {"mu": 0, "sigma": 0})])

    return family


def swapped(rows, *names):
    def spoil(plain):
        spoilt = {name: plain[name].copy() for name in names}
        for values in spoilt.values():
            values[rows] = values[rows][:, [1, 2, 0]]
        return plain | spoilt

    return spoil


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (swapped(slice(None), "sigma"), "whole"),
        (swapped([17], "sigma"), "whole"),
        (swapped(slice(None), "slope"), "whole: slope should not change"),
        (lambda p: p | {"slope": np.nextafter(p["slope"], 9)}, "whole: slope should not change"),
        (lambda p: p | {"mu": p["mu"] - p["mu"][:, :1]}, "whole"),
        (lambda p: p | {"mu": np.where(p["mu"] > 16, np.nan, p["mu"])}, "whole: mu is not finite"),
        (lambda p: p | {"mu": p["mu"][::-1], "sigma": p["sigma"][::-1]}, "whole"),
        (lambda p: p | {"mu": p["mu"][:, :2]}, "whole: mu is lost"),
        (swapped(slice(200), "mu", "sigma"), "tighter: mu"),
        (swapped(slice(10), "mu", "sigma"), "tighter"),
    ],
)
def test_each_kind_of_wrong_draws(spoil, fault):
    run = generate(three_components(8), 0, way="by chain")
    for verdict, outcome in (("resolved", SILENT), ("unresolved", FLAGGED)):
        found = judged(run, undone(run, spoil), verdict)
        assert found.outcome == outcome and found.faults[0].startswith(fault)


def test_switching_is_seen_under_a_shift_that_all_components_share():
    def family(s):
        truth = {"mu": 50 * s.noise(1) + 3 * np.arange(3) + 0.2 * s.noise(3)}
        return Model(truth, None, [Symmetry(PERMUTATION, {"mu": 0})])

    run = generate(family, 0, way="5% of draws")
    assert "still switch" in judged(run, run.case.saved, "unswitched").faults[0]


def test_each_kind_of_wrong_verdict():
    run = generate(three_components(8), 0, way="by chain")
    assert judged(run, undone(run), "unswitched").outcome == SILENT
    assert judged(run, undone(run), "unresolved").outcome == NEEDLESS
    assert judged(run, run.case.saved, "unresolved").outcome == NEEDLESS
    for family, outcomes in (
        (correlated_regression, [RIGHT, SILENT, NEEDLESS]),
        (a_chain_in_another_mode, [SILENT, SILENT, RIGHT]),
    ):
        run = generate(family, 0)
        verdicts = ("unswitched", "resolved", "unresolved")
        assert [judged(run, run.case.saved, v).outcome for v in verdicts] == outcomes
        tidied = run.case.saved | {"beta": np.sort(run.case.saved["beta"], axis=1)[:, ::-1]}
        assert judged(run, tidied).outcome == SILENT


def test_components_that_are_alike_may_be_labelled_in_any_way():
    run = generate(three_components(0), 0, way="freely")
    assert judged(run, run.case.saved, "unswitched").outcome == RIGHT
    assert judged(run, undone(run, swapped(slice(300), "mu", "sigma"))).outcome == RIGHT


@pytest.mark.parametrize("seed", range(10))
def test_a_few_draws_across_a_small_gap_must_be_found(seed):
    run = generate(families.a_few_draws_across_a_small_gap, seed)
    assert judged(run, run.case.saved, "unswitched").outcome == SILENT


def test_labels_moved_by_the_inverse_are_wrong():
    run = generate(families.latent_blocks, 1, way="never")
    rows, plain = run.case.symmetries[0], read(run.case.writings, run.case.saved)
    cycle = np.roll(np.eye(rows.size(plain)), 1, axis=0)[None]
    assert len(cycle[0]) > 2
    right = rows.move(plain, cycle)
    wrong = right | {"z": rows.move(plain, cycle.swapaxes(1, 2))["z"]}
    assert judged(run, write(run.case.writings, right)).outcome == RIGHT
    assert judged(run, write(run.case.writings, wrong)).outcome == SILENT


def test_a_derived_variable_is_computed_again_or_flagged():
    runs = (generate(families.a_share_and_a_contrast, seed, way="freely") for seed in range(20))
    run = next(run for run in runs if run.case.derived)
    stale = undone(run) | {"ratio": run.case.saved["ratio"]}
    assert judged(run, undone(run)).outcome == RIGHT
    assert judged(run, stale, "unresolved").outcome == RIGHT
    assert judged(run, stale).outcome == SILENT


def test_recovered_sees_sigma_torn_from_mu():
    truth = scenarios.mixture(np.random.default_rng(0))
    cycled = {name: values[..., [1, 2, 0]] for name, values in truth.items()}
    assert scenarios.recovered(cycled, truth)
    assert not scenarios.recovered(cycled | {"sigma": truth["sigma"]}, truth)
