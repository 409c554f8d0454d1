"""Gradients of the form F(data) - F(samples): contrastive divergence, SML and perturb-and-MAP."""

import math
from collections.abc import Callable

import numpy as np

from perturbmap._context import Context
from perturbmap._core.base import Run
from perturbmap._errors import NotApplicableError
from perturbmap._types import Floats, Labels
from perturbmap.inference.chains import LANES, Sampler, advance, pack, unpack
from perturbmap.learn.averaging import Gain, Gradient, average
from perturbmap.learn.family import Batch, Family
from perturbmap.learn.minimise import whitening
from perturbmap.learn.objectives import PUSHBACK, all_cheap, pilot
from perturbmap.learn.results import Estimate
from perturbmap.model import MRF
from perturbmap.perturbation.noise import Noise
from perturbmap.perturbation.runner import Keep, run_draws
from perturbmap.solvers.choose import SOLVERS

_CUT_SOLVERS = ("graphcut", "expansion", "swap")
_LEAST_SITES = 2**14  # sampled in each step, so that little data does not mean noisy steps
_STAGE_SITES = 2**24


def _repeats(family: Family) -> int:
    """A power of two, so that any smaller number of copies divides it."""
    return min(1 << (_LEAST_SITES // family.n_sites).bit_length(), 1024)


def _n_samples(family: Family, batch: Batch) -> int:
    """Averaging over the steps makes up for having fewer samples than examples."""
    return min(len(batch.labels) * _repeats(family), max(1024, len(batch.labels) // 8))


def _cycled(labels: Labels, count: int) -> Labels:
    return labels[np.arange(count) % len(labels)]


class _Chains:
    """The Gibbs chains of one batch. Voids have persistent chains of their own, given the rest."""

    def __init__(self, family: Family, batch: Batch, persistent: bool, context: Context, run: Run) -> None:
        self.batch, self.persistent, self.context, self.run = batch, persistent, context, run
        self.data = batch.completed(run)
        self.whole = batch.whole_total(run)
        count = _n_samples(family, batch) if persistent else len(self.data) * _repeats(family)
        self.count, self.state = count, pack(_cycled(context.generator().permutation(self.data), count))
        self.guesses = np.tile(self.data[batch.labels < 0], (min(_repeats(family), LANES), 1))

    def _advance(self, model: MRF, labels: Labels, n_sweeps: int) -> Labels:
        return advance(model, labels, n_sweeps, self.context.key(), self.run).reshape(labels.shape)

    def guess_voids(self, model: MRF, n_sweeps: int) -> None:
        if self.batch.voids:
            self.guesses = self._advance(self.batch.voids.given(model), self.guesses, n_sweeps)

    def gradient(self, theta: Floats, n_sweeps: int) -> Floats:
        batch, model, seen, starts = self.batch, self.batch.model(theta), self.whole, self.data
        if batch.voids:
            self.guess_voids(model, n_sweeps)
            filled = batch.voids.filled(self.guesses)
            seen = seen + batch.total(filled, self.run) / len(self.guesses)
            starts = np.concatenate([filled, np.tile(starts[~batch.is_partial], (len(self.guesses), 1))])
        state = self.state if self.persistent else pack(_cycled(starts, self.count))
        Sampler(model).sweep(state, np.ones(n_sweeps), self.context.key(), self.run)
        samples = unpack(state[:, :, : self.count], (model.n_variables,))[: self.count]
        return seen - batch.total(samples, self.run) * (len(batch.labels) / self.count)


def _fit(
    family: Family,
    gradient_at: Gradient,
    start: Estimate,
    signs: Floats | None,
    lead: float,
    context: Context,
    run: Run,
) -> Estimate:
    def penalised(theta: Floats) -> tuple[float | None, Floats]:
        (value, gradient), (penalty, pull) = gradient_at(theta), family.penalty(theta)
        return None if value is None else value + penalty, gradient + pull

    theta = start.theta if signs is None else np.where(signs * start.theta < 0, 0, start.theta)
    basis = spread = None
    if not family.is_white:
        basis, spread = (
            whitening(family.curvature(theta, False, run))[0],
            family.curvature(0 * theta, False, run),
        )

    def norm(step: Floats) -> float:
        return math.sqrt(abs(np.sum(step * (step if spread is None else spread @ step))) / family.n_sites)

    gain = Gain(basis, signs)
    n_steps = math.ceil(context.effort * np.clip(_STAGE_SITES / family.n_sites, 30, 150)) + 4
    estimate, gradients = average(penalised, theta, gain, norm, n_steps, lead, run)
    estimate.unfixed = start.unfixed
    # Where the pseudolikelihood runs away, so does this method, unless its samples ever push back.
    if start.escape is not None and (gradients @ start.escape[0]).max() < PUSHBACK:
        return Estimate(theta, estimate.history, start.unfixed, start.escape)
    return estimate


def _fit_by_chains(family: Family, persistent: bool, n_sweeps: int, context: Context, run: Run) -> Estimate:
    start = pilot(family, run)
    with context.run() as quiet:
        chains = [_Chains(family, batch, persistent, context, quiet) for batch in family.batches]
    for own in chains:
        own.guess_voids(own.batch.model(start.theta), 20)

    def gradient_at(theta: Floats) -> tuple[None, Floats]:
        return None, np.sum([own.gradient(theta, n_sweeps) for own in chains], axis=0)

    return _fit(family, gradient_at, start, None, 3.0 * persistent, context, run)


def cd(family: Family, context: Context, run: Run, n_sweeps: int = 1) -> Estimate:
    """Samples are a few Gibbs sweeps from the data (Hinton 2002)."""
    return _fit_by_chains(family, False, n_sweeps, context, run)


def sml(family: Family, context: Context, run: Run, n_sweeps: int = 1) -> Estimate:
    """Samples are Gibbs chains that persist from step to step (Younes 1989; Tieleman 2008)."""
    return _fit_by_chains(family, True, n_sweeps, context, run)


def _perturbed(model: MRF, n_draws: int, solver: str, context: Context) -> tuple[float, Labels]:
    """The mean of some perturbed maxima, and where they are attained."""
    noise = Noise(context.key(), centred=True)
    if n_draws > 1:
        tally = run_draws(model, n_draws, solver, noise, Keep.VALUES | Keep.LABELS, context)
        value, labels = float(tally.values.mean()), tally.labels
    else:  # preparing a solver for many draws would cost more than this one does
        with context.run() as run:
            best = SOLVERS[solver].solve(
                model._replace(unary=model.unary - noise.of_draw(model, 0)), None, run
            )
        value, labels = -best.energy, best.labels[None]
    if not math.isfinite(value):
        raise NotApplicableError(f"solver={solver!r} found no labelling that the hard constraints allow")
    return value, labels


def perturb_gradient(
    family: Family, solver: str, context: Context
) -> Callable[[Floats], tuple[float, Floats]]:
    """E(x) + U, the mean perturbed maximum. Voids are maximised out under noise of their own."""
    with context.run() as run:
        whole = sum(batch.whole_total(run) for batch in family.batches)

    def gradient_at(theta: Floats) -> tuple[float, Floats]:
        value, seen, drawn = 0.0, np.array(whole), np.zeros(family.size)
        for batch in family.batches:
            model = batch.model(theta)
            maximum, labels = _perturbed(model, _n_samples(family, batch), solver, context)
            value += len(batch.labels) * maximum
            drawn += len(batch.labels) / len(labels) * batch.total(labels, run)
            if batch.voids:
                given = batch.voids.given(model)
                maximum, guesses = _perturbed(given, min(_repeats(family), LANES), solver, context)
                guesses = guesses.reshape(-1, given.n_variables)
                value -= maximum + given.energy(guesses).mean()
                seen += batch.total(batch.voids.filled(guesses), run) / len(guesses)
        return value + float(np.sum(theta * seen)), seen - drawn

    return gradient_at


def perturb(family: Family, context: Context, run: Run, solver: str = "auto") -> Estimate:
    """Samples are perturbed maximisers (Papandreou and Yuille 2011), so it is their moments that match."""
    signs = None
    if solver in _CUT_SOLVERS or (
        solver == "auto" and not all_cheap([batch.graph for batch in family.batches], 2**12)
    ):
        signs = family.cut_signs()
        if signs is None and solver != "auto":
            raise NotApplicableError(
                f"solver={solver!r} needs attractive edges, and no sign of these parameters ensures that; "
                "use solver='auto'"
            )
    start = pilot(family, run)
    estimate = _fit(family, perturb_gradient(family, solver, context), start, signs, 0.0, context, run)
    if signs is not None and (held := (signs != 0) & (estimate.theta == 0)).any():
        held_names = family.describe(held[None].astype(np.float64))
        estimate.note = f"{held_names} stopped at 0, where the model would otherwise become too hard for cuts"
    return estimate
