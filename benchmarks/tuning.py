"""The search behind the settings of every learner, and of the least-squares control, on the suite's tasks.

It writes fitgym/envs/tuned.json.
Each learner gets the same on each task: the task's budget of env steps, and TRIALS trials of Optuna's TPE, of which
the first is the learner's starting point below. A trial trains once, on a seed that no report uses, and is scored on
the validation episodes.

Usage: python benchmarks/tuning.py [TASK or LEARNER...]
"""

import json
import multiprocessing
import sys
import time
import warnings

import optuna

from fitgym.agents.q_learning.discretisers import natural_bins
from fitgym.common.errors import LearningWarning
from fitgym.common.storage import replacing
from fitgym.envs import registration
from fitgym.envs.measures import measure_of
from fitgym.envs.reward_differences import rewards_states
from fitgym.experiments.building import build, learn
from fitgym.experiments.entrants import BUILT_IN, Entrant
from fitgym.experiments.evaluation import assess
from fitgym.experiments.tasks import Task

TRIALS = 8
FIRST_SEED = 900
EPISODES = 400
LEARNERS = ("ppo", "dqn", "a2c", "q-learning", "levenberg-marquardt")
# The discounts to choose from, by whether the task's reward scores the state. The first trial takes the first.
DISCOUNTS = {True: [0.9, 0.3, 0.5, 0.7, 0.97], False: [0.99, 0.95, 0.98, 0.995]}
# Torch's fused Adam is the same Adam, in less time.
RELU_AND_ADAM = {"activation_fn": "ReLU", "optimizer_kwargs": {"fused": True, "eps": 1e-5}}
FIXED = {
    "ppo": {"n_envs": 128, "batch_size": 512, "n_epochs": 8, "policy_kwargs": RELU_AND_ADAM},
    "a2c": {"n_envs": 64, "normalize": True, "policy_kwargs": {"activation_fn": "ReLU"}},
    "dqn": {"n_envs": 64, "normalize": True, "buffer_size": 200_000, "learning_starts": 5000, "batch_size": 128}
    | {"train_freq": 1, "gradient_steps": 2, "policy_kwargs": RELU_AND_ADAM},
    "q-learning": {},
    "levenberg-marquardt": {},
}
# The first choice of each is the starting point.
CHOICES = {
    "ppo": {
        "learning_rate": ["lin_0.002", "lin_0.001", "lin_0.005"],
        "gae_lambda": [0.9, 0.8, 0.95],
        "n_steps": [16, 32],
        "ent_coef": [0.03, 0.003, 0.05],
        "normalize": [False, True],
    },
    "a2c": {
        "learning_rate": ["lin_0.003", "lin_0.001", "lin_0.006"],
        "gae_lambda": [0.9, 0.5, 1.0],
        "n_steps": [5, 2, 16],
        "ent_coef": [0.01, 0.0, 0.05],
        "normalize_advantage": [False, True],
    },
    "dqn": {
        "learning_rate": ["lin_0.002", "lin_0.0007", "lin_0.005"],
        "target_update_interval": [2000, 500, 5000],
        "n_steps": [3, 1, 8],
        "exploration_fraction": [0.3, 0.1, 0.7],
    },
    "q-learning": {"epsilon": [0.15, 0.05, 0.3, 0.6], "cells": [4000, 16_000, 1500]},
    "levenberg-marquardt": {"tolerance": [1e-3, 1e-1, 1e-2, 1e-6], "screening": [0.2, 0.0, 0.05, 0.5]},
}


def tune(job: tuple[str, str]) -> tuple[str, str, dict]:
    name, learner = job
    registration.tuned_file.cache_clear()
    registration.tuned_file().clear()  # Earlier results must not fill in for what a trial leaves open.
    task = Task(registration.SUITE[name].env, registration.SUITE[name].settings)
    env = task.make()
    measure = measure_of(env)
    choices = CHOICES[learner] | {"gamma": DISCOUNTS[rewards_states(env)]}
    if learner == "levenberg-marquardt" or (
        learner == "q-learning" and measure.discount < 1
    ):  # It takes the measure's.
        del choices["gamma"]
    if learner == "q-learning" and natural_bins(env):
        del choices["cells"]

    def objective(trial: optuna.Trial) -> float:
        settings = FIXED[learner] | {key: trial.suggest_categorical(key, values) for key, values in choices.items()}
        start = time.perf_counter()
        built = build(Entrant(learner), task, FIRST_SEED + trial.number, settings)
        learn(built, None, lambda done, total: None)
        value = assess(task, built.agent, EPISODES, "validation").pooled[measure.name]
        print(f"{name} {learner} {value:.4g} in {time.perf_counter() - start:.0f} s: {trial.params}", flush=True)
        return value

    warnings.simplefilter("ignore", LearningWarning)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=0)
    study = optuna.create_study(direction="minimize" if measure.is_error else "maximize", sampler=sampler)
    study.enqueue_trial({key: values[0] for key, values in choices.items()})
    study.optimize(objective, TRIALS)
    return name, BUILT_IN[learner].class_name, FIXED[learner] | study.best_params


if __name__ == "__main__":
    names = [name for name in sys.argv[1:] if name not in LEARNERS] or registration.SUITE
    learners = [name for name in sys.argv[1:] if name in LEARNERS] or LEARNERS
    fitting = [name for name in names if "Fit" in (env := registration.SUITE[name].env) or "Search" in env]
    jobs = [(name, each) for name in names for each in learners if each != "levenberg-marquardt" or name in fitting]
    with multiprocessing.get_context("spawn").Pool() as pool:
        for name, learner, best in pool.imap_unordered(tune, jobs):
            tuned = json.loads(registration.TUNED_FILE.read_bytes())
            tuned.setdefault(name, {})[learner] = best
            with replacing(registration.TUNED_FILE) as scratch:
                scratch.write_text(json.dumps(tuned, indent=1, sort_keys=True) + "\n")
