"""Chains that mix under strong coupling: cluster moves, and ladders of temperatures that trade clusters."""

import math
from dataclasses import dataclass

import numpy as np

from perturbmap._context import Context
from perturbmap._core.base import Run
from perturbmap._types import Floats, Labels, Mask
from perturbmap.inference.chains import LANES, Sampler, State, pack, unpack
from perturbmap.inference.tally import Tally, most_parts
from perturbmap.perturbation.noise import Noise
from perturbmap.perturbation.runner import Keep, run_draws

SWEEPS_PER_STEP = 2
# Full noise flips far more large domains than the model does, and no chain could undo that in time.
START_NOISE = 0.3
SWEEPS_PER_DRAW = 6
# Warming shrinks the free energy of a domain's wall faster than the couplings, so the fields keep pace.
FIELD_POWER = 1.25
# What a broken hard constraint costs on the warm rungs, before their own scaling.
SOFT_COST = 12.0
PROBE_STEPS, PROBE_RATIO, LEAST_BETA = 8, 0.75, 1e-3
MOST_MEMORY = 0.2
LEAST_CLUSTERED_SWEEPS, LEAST_TEMPERED_SWEEPS = 24, 3000
WIDEST_RATIO, NARROWEST_RATIO, MOST_RUNGS = 0.78, 0.93, 32
ENOUGH_STEPS = 2000


@dataclass
class Ladders:
    """Independent ladders of batches, whose first rungs sample the model. A ladder may have one rung."""

    sampler: Sampler
    betas: Floats
    state: State  # (n_ladders, n_rungs, n_variables, LANES)
    clusters: bool = True

    @property
    def n_parts(self) -> int:
        return len(self.state)

    @property
    def heats(self) -> Floats:
        """For each rung, the scales of the unary, pairwise and reference costs, and the ceiling of an edge."""
        ceilings = np.where((self.betas < 1) & self.sampler.kernel.wide, SOFT_COST, math.inf)
        return np.stack([self.betas**FIELD_POWER, self.betas, np.zeros(len(ceilings)), ceilings], axis=1)

    @property
    def _cluster_work(self) -> float:
        model = self.sampler.model
        return (model.n_variables + model.n_edges) * (80 if self.sampler.kernel.binary else 200)

    @property
    def _periods(self) -> Labels:
        """Cluster moves get about half of a lone rung's time. On a ladder they do most at its ends."""
        periods = np.zeros(len(self.betas), np.int32)
        periods[-1] = 1
        periods[0] = np.clip(self._cluster_work / (SWEEPS_PER_STEP * self.sampler.kernel.work), 1, 4)
        return periods * self.clusters

    @property
    def work(self) -> float:
        """Of one step of all the ladders."""
        periods = self._periods
        n_moves = float((1 / periods[periods > 0]).sum()) + (len(periods) - 1) / 3
        sweeping = len(periods) * SWEEPS_PER_STEP * self.sampler.kernel.work
        return self.n_parts * (sweeping + n_moves * self._cluster_work)

    def part(self, first: int, count: int) -> "Ladders":
        return Ladders(self.sampler, self.betas, self.state[first : first + count].copy(), self.clusters)

    def advance(self, n_steps: int, key: bytes, run: Run, first: int = 0, tally: Tally | None = None) -> None:
        """`first` is the number of the first of these ladders, when they are a part of more."""
        weights = np.ones((self.n_parts, LANES), np.float32)
        sums, pairs = (None, None) if tally is None else tally.records(weights, n_steps * SWEEPS_PER_STEP)
        self.sampler.kernel.climb(
            self.state,
            self.heats,
            self._periods,
            SWEEPS_PER_STEP,
            n_steps,
            key,
            first,
            weights,
            sums,
            pairs,
            run,
        )

    def repair(self, run: Run) -> bool:
        """Replace the first rungs' forbidden labellings by possible ones. False if there are none."""
        cold = np.ascontiguousarray(self.state[:, 0])
        possible = self.sampler.gaps(cold, run) > -math.inf
        if possible.any() and not possible.all():
            labels = unpack(cold, self.sampler.model.shape)
            labels[~possible] = labels[np.resize(np.flatnonzero(possible), np.count_nonzero(~possible))]
            self.state[:, 0] = pack(labels)
        return bool(possible.any())


def perturbed_start(sampler: Sampler, work: float, context: Context) -> State:
    """A batch of perturbed draws, or of quickly cooled chains where even a few draws cost too much."""
    model, affordable = sampler.model, work / (SWEEPS_PER_DRAW * sampler.kernel.work)
    if affordable >= 4:
        noise = Noise(context.key(), scale=START_NOISE)
        return pack(
            run_draws(model, LANES if affordable >= LANES else 4, "auto", noise, Keep.LABELS, context).labels
        )
    state = pack(model.unary.argmin(axis=-1)[None])
    with context.run() as run:
        sampler.sweep(state, [0.5], context.key(), run)
    return state


def _kept(early: State | Mask, late: State | Mask) -> float:
    """How much more a chain resembles its own past than another's, from 0 to 1."""
    own, others = np.mean(early == late), np.mean(np.roll(early, 1, axis=1) == late)
    return float((own - others) / (1 - others + 1e-9))


def _memory(sampler: Sampler, beta: float, context: Context, run: Run) -> float:
    """How much of their differences chains from random labellings keep for a few steps.

    A cluster move may turn over all labels and still leave the same edges broken, so those count too.
    """
    ladder = Ladders(sampler, np.array([beta]), np.zeros((1, 1, sampler.model.n_variables, LANES), np.uint16))
    sampler.sweep(ladder.state[0], [0.0], context.key(), run)
    states = []
    for _ in range(2):
        ladder.advance(PROBE_STEPS, context.key(), run)
        states.append(ladder.state[0, 0].copy())
    first, second = sampler.model.edges.T
    agreements = [state[first] == state[second] for state in states]
    return max(_kept(*states), _kept(*agreements) if len(first) else 0)


def mixing_beta(sampler: Sampler, work: float, context: Context) -> float:
    """The inverse temperature at which chains forget quickly, or 1 if `work` could not pay for a ladder."""
    hottest = 1.0
    if work >= LEAST_TEMPERED_SWEEPS * sampler.kernel.work:
        with context.run() as run:
            while hottest > LEAST_BETA and _memory(sampler, hottest, context, run) > MOST_MEMORY:
                hottest *= PROBE_RATIO
    return hottest


def ladders_for(sampler: Sampler, start: State, hottest: float, work: float, edges: bool) -> Ladders:
    """As many ladders from one start up to the hottest rung as `work` pays for."""

    def spaced(ratio: float) -> Ladders:
        n_rungs = min(1 + math.ceil(math.log(hottest) / math.log(ratio)), MOST_RUNGS)
        return Ladders(sampler, np.geomspace(1, hottest, n_rungs), np.stack([start] * n_rungs, axis=1))

    if work < LEAST_CLUSTERED_SWEEPS * sampler.kernel.work:
        return Ladders(sampler, np.ones(1), start[:, None], clusters=False)
    # Spare work goes first to closer rungs, and then to more ladders.
    ladder = spaced(WIDEST_RATIO)
    spare = max(work / (ENOUGH_STEPS * ladder.work), 1)
    ladder = spaced(min(WIDEST_RATIO ** (1 / spare), NARROWEST_RATIO))
    wanted = work / ladder.work / (ENOUGH_STEPS if len(ladder.betas) > 1 else ENOUGH_STEPS / 20)
    n_ladders = min(2 ** int(math.log2(max(wanted, 1))), most_parts(sampler, edges))
    return Ladders(sampler, ladder.betas, np.repeat(ladder.state, n_ladders, axis=0))
