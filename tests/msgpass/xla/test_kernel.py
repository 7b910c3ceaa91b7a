"""XLA may decline the fast path without a word, and runs are then ten times slower. Its compiled programs tell."""

import os
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphs
import msgpass as mp
from msgpass.xla import compile_function, own_settings

if os.environ.get("MSGPASS_PLAIN_JIT") or jax.default_backend() != "cpu":
    pytest.skip("the fast path is not in use", allow_module_level=True)

from msgpass.xla import kernel


@pytest.fixture
def programs(monkeypatch):
    """Every program that is compiled ahead of time during the test."""
    found, compile_lowered = [], jax.stages.Lowered.compile

    def compile_and_keep(*arguments, **options):
        found.append(compile_lowered(*arguments, **options))
        return found[-1]

    monkeypatch.setattr(jax.stages.Lowered, "compile", compile_and_keep)
    return found


def is_one_kernel(program):
    """Whether all its work lies in one call, for which the executable has a native function.

    A call that XLA declines may stay in the optimised text, marks and all, so the text alone does not tell.
    """
    entry = program.as_text().partition("\nENTRY ")[2]
    work = re.findall(r"%(\S+) = .*? (call|while|conditional|fusion|dot|custom-call)\(", entry)
    executable = program.runtime_executable().serialize()
    return [opcode for _, opcode in work] == ["call"] and f"{work[0][0]}_kernel".encode() in executable


def compile_loop(step):
    with own_settings():
        compile_function(lambda a, count: jax.lax.fori_loop(0, count, lambda _, x: step(x @ a), a), np.eye(30), 3)


def test_a_loop_is_one_kernel(programs):
    compile_loop(jnp.tanh)
    assert [is_one_kernel(program) for program in programs] == [True]


def test_it_would_be_noticed_if_xla_ignored_the_mark(programs, monkeypatch):
    monkeypatch.setattr(kernel, "_ONE_KERNEL", {"xla_cpu_unknown_mark": "true", "inlineable": "false"})
    compile_loop(jnp.tanh)
    assert [is_one_kernel(program) for program in programs] == [False]


def test_it_would_be_noticed_if_an_operation_needed_the_runtime(programs):
    compile_loop(jnp.sort)
    assert not is_one_kernel(programs[-1])


def walk():
    level = graphs.Level(f=lambda x: -0.4321 * x, g=lambda x: x, x=mp.Normal([0.0], std=1.0))
    return graphs.hierarchy([level], orders=2), "y"


def chain():
    return graphs.hmm(np.full((2, 11), 1 / 2), np.eye(11), np.full(11, 1 / 11)), "o"


@pytest.mark.slow
@pytest.mark.parametrize(("build", "rule"), [(walk, mp.Flow()), (walk, mp.Kalman()), (chain, None)])
def test_runs_and_steps_are_single_kernels(programs, build, rule):
    """No other test has these circuits, so they are compiled here."""
    circuit, sensor = build()
    mp.run(circuit, {sensor: [0, 1, 0]}, rule=rule)
    mp.Scheduler(circuit, rule=rule).step({sensor: 1})
    assert len(programs) >= 3  # the start, the loop and the step
    assert [is_one_kernel(program) for program in programs] == [True] * len(programs)
