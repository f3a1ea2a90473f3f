"""Symmetries inferred and proved, judged by the four laws, and the questions that are asked."""

import json
import re

import numpy as np
import pytest
import xarray as xr
from scenarios import C, N, by_chain, free, judged, mixture, noise, switched
from simulated.controls import CONTROLS
from simulated.families import SYMMETRIC
from simulated.generator import generate
from typer.testing import CliRunner

import unswitch as us
from unswitch.cli import app
from unswitch.discovery.inference.score import Code, naming
from unswitch.discovery.inference.screen import screen
from unswitch.permutations.algebra import shuffles
from unswitch.symmetries import Permutation, Rotation, Sign, SignedPermutation
from unswitch.symmetries.elements import Elements
from unswitch.symmetries.groups import from_record


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("family", SYMMETRIC + CONTROLS)
@pytest.mark.parametrize("modelled", [False, True])
def test_generated_models(family, modelled):
    run = generate(family, 2)
    assert judged(run.case, run.draws, **({"model": run.model} if modelled else {})) == (
        "right",
        (),
    )


@pytest.mark.parametrize("family", SYMMETRIC[:8])
def test_names_change_nothing_that_moves(family):
    def moved(naming):
        run = generate(family, 5, way="freely", naming=naming)
        own = {new: old for old, new in run.case.names.items()}
        return {
            frozenset(own.get(v, v) for v in s.variables) for s in us.relabel(run.draws).symmetries
        }

    assert moved("own") == moved("misleading") != set()


@pytest.mark.parametrize("k", [2, 3, 8])
def test_sorting_overlapping_entries_costs_more_than_it_saves(rng, k):
    def saving(values):
        order = values.argsort(axis=1)
        gain = Code().length(values) - Code().length(np.sort(values, axis=1))
        return gain - naming(Permutation.of([], k), Elements(order))

    spread = np.take_along_axis(
        8 * np.arange(k) + rng.normal(size=(1000, k)), shuffles(1000, k, rng), 1
    )
    assert saving(rng.normal(size=(1000, k))) < 0 < saving(spread)


@pytest.mark.parametrize("switching", [0.0005, 0.05, 0.5])
def test_the_screen_sees_a_hole_however_few_draws_cross_it(rng, switching):
    apart = np.array([0, 10]) + noise(rng, 2).reshape(-1, 2)
    assert screen(apart[..., None], C) is None
    rows = rng.permutation(C * N)[: round(switching * C * N)]
    apart[rows] = apart[rows, ::-1]
    assert screen(apart[..., None], C) is not None


def test_a_background_among_the_weights_stays_put(rng):
    w = rng.dirichlet([150, 50, 100, 200], (C, N))
    truth = {"mu": np.array([-3, 4, 9]) + 0.2 * noise(rng, 3), "w": w[..., 1:]}
    draws = switched(truth, free(rng, 3))[0]
    result = us.relabel(draws | {"w": np.concatenate([w[..., :1], draws["w"]], axis=2)})
    assert result.symmetries == [Permutation({"mu": 0, "w": 0}, fixed={"w": 0})]
    assert (result.draws["mu"] == truth["mu"]).all() and (result.draws["w"] == w).all()


def test_predictions_from_a_symmetric_mixture_are_left_alone(rng):
    draws = {"mu": np.array([-3, 3]) + 0.1 * noise(rng, 2), "w": rng.dirichlet([90, 100], (C, N))}
    for name, shape in (("y_new", ()), ("y_rep", (30,))):
        draws[name] = rng.choice([-3, 3], (C, N, *shape)) + 0.5 * rng.normal(size=(C, N, *shape))
    assert us.relabel(draws).verdict == "unswitched"


def test_a_mirror_image_is_not_unswitched(rng):
    size = 3 + 0.3 * noise(rng)
    result = us.relabel({"s": size * rng.choice([-1, 1], (C, N))})
    assert result.symmetries == [Sign(["s"])] and (result.draws["s"] == size).all()


def test_an_axis_too_long_to_match_is_still_examined(rng):
    values = 9 * np.arange(600) + rng.normal(size=(200, 600))
    values = np.take_along_axis(values, shuffles(200, 600, rng), axis=1)
    with pytest.raises(us.LimitError, match="600 entries"):
        us.relabel({"mu": values.reshape(2, 100, 600)})


def test_a_group_that_keeps_switching_is_named(rng):
    draws = switched(mixture(rng), free(rng, 3))[0]
    groups = {"posterior": draws, "predictions": {"first": draws["mu"][..., 0] + noise(rng)}}
    tree = xr.DataTree.from_dict(
        {
            group: xr.Dataset({n: (("chain", "draw", "k")[: v.ndim], v) for n, v in own.items()})
            for group, own in groups.items()
        }
    )
    result = us.relabel(tree)
    assert result.verdict == "unresolved" and result.still_switching == ["predictions/first"]


def test_a_second_mixture_that_was_not_stated_is_named(rng):
    first, second = (switched(mixture(rng), free(rng, 3))[0] for _ in range(2))
    result = us.relabel(first | {"other": second["mu"]}, components=list(first))
    assert result.basis == "stated" and result.still_switching == ["other"]


def equal_variances(rng):
    truth = {"mu": 9 * np.arange(3) + noise(rng, 3), "sigma": np.exp(0.1 * noise(rng, 3))}
    return switched(truth, by_chain(rng, 3))[0]


def an_even_share(rng):
    draws = switched({"mu": np.array([0, 9]) + noise(rng, 2)}, by_chain(rng, 2))[0]
    return draws | {"p": rng.beta(80, 80, (C, N))}


def collinear(rng):
    beta, first = 0.02 * noise(rng, 6), rng.random((C, N, 1)) < 0.6
    beta[..., :2] += (2 + 0.15 * noise(rng, 1)) * np.concatenate([first, ~first], axis=2)
    return {"beta": beta}


@pytest.mark.parametrize("case", [equal_variances, an_even_share, collinear])
def test_every_answer_that_a_question_offers_works(rng, case):
    draws = case(rng)
    with pytest.raises(us.AmbiguousError, match="model=") as asked:
        us.relabel(draws)
    answers = re.findall(
        r"symmetries=\[.*?\)\]|components=\{.*?\}(?:, \w+=[\[{].*?[\]}])*", str(asked.value)
    )
    assert len(answers) > 1
    for answer in answers:
        result = eval(f"us.relabel(draws, {answer})", {"us": us, "draws": draws})
        assert result.basis == "stated" and result.verdict != "unresolved"


@pytest.mark.parametrize("method", ["bayes", "pivot", "point_process"])
def test_the_final_order_can_be_chosen_under_any_rule(rng, method):
    truth = mixture(rng, 4, gap=12)
    draws = switched(truth, free(rng, 4))[0]
    means = us.relabel(draws, method=method, by="w").draws["w"].mean(axis=(0, 1))
    assert (np.diff(means) > 0).all()
    reference = {"mu": truth["mu"].mean(axis=(0, 1))}
    assert (us.relabel(draws, method=method, reference=reference).draws["w"] == truth["w"]).all()


def test_entries_that_never_traded_places_keep_them(rng):
    truth = {"mu": np.array([20, 10, 0]) + noise(rng, 3), "w": rng.dirichlet([50, 90, 150], (C, N))}
    draws = switched(truth, np.column_stack([free(rng, 2), np.full(C * N, 2)]))[0]
    assert us.relabel(draws).draws["mu"].mean(axis=(0, 1)).round().tolist() == [10, 20, 0]


@pytest.mark.parametrize("group", [Sign, SignedPermutation, Rotation])
def test_factors_face_a_reference_and_are_saved_with_their_elements(rng, group, tmp_path):
    centre = np.kron(np.eye(3), [[1], [0.8], [-0.6]]) * [1, 1.3, 1.6]
    elements = group.of([], 3).random(C * N, rng)
    raw = ((centre + 0.03 * noise(rng, 9, 3)).reshape(-1, 9, 3) @ elements.matrices()).reshape(
        C, N, 9, 3
    )
    result = us.relabel({"L": raw}, symmetries=[group({"L": 1})], reference={"L": centre})
    assert result.verdict == "resolved"
    np.testing.assert_allclose(result.draws["L"].mean(axis=(0, 1)), centre, atol=0.01)
    np.testing.assert_allclose(
        raw.reshape(-1, 9, 3) @ result.elements[0].matrices(),
        result.draws["L"].reshape(-1, 9, 3),
        atol=1e-12,
    )
    result.save(tmp_path / "out.nc")
    with xr.open_datatree(tmp_path / "out.nc") as saved:
        record = saved["relabelling"]
        assert ("rotation" if group is Rotation else "sign") in record
        assert list(map(from_record, json.loads(record.attrs["symmetries"]))) == result.symmetries


def test_a_symmetry_on_the_command_line_is_read_and_never_run(rng, tmp_path):
    signs = rng.choice([-1, 1], (C, N, 1))
    dataset = xr.Dataset({"a": (("chain", "draw", "item"), signs * (2 + 0.1 * noise(rng, 3)))})
    xr.DataTree.from_dict({"posterior": dataset}).to_netcdf(path := tmp_path / "draws.nc")
    done = CliRunner().invoke(app, ["relabel", str(path), "--symmetry", "Sign(['a'])", "--json"])
    assert json.loads(done.stdout)["symmetries"] == [{"kind": "Sign", "components": ["a"]}]
    done = CliRunner().invoke(app, ["relabel", str(path), "--symmetry", "Sign(print(1))"])
    assert done.exit_code == 2 and "Cannot read the symmetry" in done.stderr
