from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch

from fitgym import kvfd, networks
from fitgym.agents import DQMP
from fitgym.experiments.shipped_networks import SHIPPED_PRIORS, SHIPPED_RECIPE, rebuild
from fitgym.networks import Networks, Recipe, store
from fitgym.networks.samples import noisy_splits, simulate
from fitgym.solvers.fitting.basis import Basis

MODEL = kvfd.Model("relaxation", kvfd.PAPER_PRIOR)
TINY = Recipe(samples=1000, epochs=1, width=4)
SMALL = Recipe(samples=60_000, epochs=2, width=16)


@pytest.fixture
def trainings(monkeypatch, tmp_path):
    """The models that get trained, with an empty cache."""
    calls = []
    monkeypatch.setenv("FITGYM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(store, "FIRST_USE_RECIPE", TINY)
    monkeypatch.setattr(store, "train", lambda model, recipe: calls.append(model) or networks.train(model, recipe))
    return calls


@pytest.mark.parametrize("prior", SHIPPED_PRIORS.values(), ids=SHIPPED_PRIORS)
@pytest.mark.parametrize("name", kvfd.PAPER_TESTS)
def test_paper_tests_need_no_training(name, prior, trainings):
    shipped = networks.for_model(kvfd.Model(name, prior))
    assert not trainings
    assert shipped.recipe == SHIPPED_RECIPE
    assert [module.lstm.num_layers for module in shipped.modules.values()] == [2, 3]


def test_shipped_weights_are_small_and_rebuild_under_the_same_names(tmp_path):
    shipped = list(store.SHIPPED_FOLDER.iterdir())
    assert sum(path.stat().st_size for path in shipped) <= 2_000_000
    assert {path.name for path, _ in rebuild(tmp_path, TINY)} == {path.name for path in shipped}


def test_training_learns_and_is_repeatable_without_touching_global_state():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        first, second = networks.train(MODEL, SMALL), networks.train(MODEL, SMALL)
    assert first.scores.pop("training_seconds") > 0 < second.scores.pop("training_seconds")
    assert first.scores == second.scores
    assert first.scores["din_squared_error"] < 0.5 / 12
    assert first.scores["drn_best_action_at_start"] > 0.5
    assert torch.equal(state, torch.get_rng_state())
    assert threads == torch.get_num_threads()


def test_the_printed_forms_learn_and_play():
    recipe = replace(SMALL, din_loss="printed", drn_form="printed", drn_loss="printed")
    env = gym.make("KVFDFit-v0", networks=recipe)
    agent = DQMP(env).learn()
    assert (
        agent.networks.scores["din_loss"] < networks.train(MODEL, replace(recipe, samples=1000)).scores["din_loss"] / 2
    )
    assert agent.networks.scores["drn_mean_error"] < 0.09
    assert 0 < env.step(agent.predict(env.reset(seed=0)[0])[0])[1] < 1
    with pytest.raises(ValueError, match="steps of 1% only"):
        gym.make("KVFDFit-v0", networks=recipe, steps="whitened")


def test_splits_share_no_curve_even_when_curves_are_reused():
    basis, rng = Basis.of(MODEL), np.random.default_rng(0)
    splits = noisy_splits(basis, simulate(basis, 500, rng, lambda share: None), 2000, rng)
    assert [len(split) for split in splits] == [1600, 200, 200]
    assert sum(len(np.unique(split.truth[:, 0])) for split in splits) == 500


def test_another_test_or_prior_trains_once(trainings, capsys):
    test = kvfd.paper_test("relaxation")
    others = [
        kvfd.Model(replace(test, depth=4e-6), kvfd.PAPER_PRIOR),
        kvfd.Model(replace(test, probe=kvfd.Sphere(8.5e-6)), kvfd.PAPER_PRIOR),
        kvfd.Model(test, kvfd.Prior(**kvfd.PAPER_PRIOR.bounds | {"tau": kvfd.LogUniform(1, 1000)})),
    ]
    for model in others * 2:
        networks.for_model(model)
        with pytest.raises(ValueError, match=r"trained for another (test|prior)"):
            networks.for_model(model, networks.for_model(MODEL))
    assert trainings == others
    assert "Training" in capsys.readouterr().err


def test_a_paper_test_built_by_hand_gets_the_shipped_networks(trainings):
    test = kvfd.Relaxation(kvfd.Sphere(8.5e-6, convention="paper"), 5e-6, 2, np.linspace(0.02, 5, 250))
    assert networks.for_model(kvfd.Model(test, kvfd.PAPER_PRIOR)) is networks.for_model(MODEL)


def test_a_damaged_cache_is_trained_again(trainings, caplog):
    networks.for_model(MODEL, TINY)
    next(networks.cache_folder().glob("*.safetensors")).write_bytes(b"rubbish")
    networks.for_model(MODEL, TINY)
    networks.for_model(MODEL, TINY)
    assert len(trainings) == 2
    assert "damaged" in caplog.text


def test_an_unusable_cache_folder_only_costs_time(trainings, caplog):
    networks.cache_folder().write_text("a file")
    assert networks.for_model(MODEL, TINY).recipe == TINY
    assert "FITGYM_CACHE" in caplog.text


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b"Relaxation", b"LoadUnload"),
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    path = tmp_path / "networks.safetensors"
    networks.for_model(MODEL).save(path)
    assert Networks.load(path).scores == networks.for_model(MODEL).scores
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"networks\.safetensors is damaged"):
        gym.make("KVFDFit-v0", networks=path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    path = tmp_path / "networks.safetensors"
    networks.for_model(MODEL).save(path)
    path.write_bytes(path.read_bytes().replace(b'"version":"1"', b'"version":"9"'))
    with pytest.raises(ValueError, match="upgrade fitgym"):
        Networks.load(path)
