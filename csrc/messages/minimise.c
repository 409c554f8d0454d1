/* Max-product and TRW-S: when to look at labels and bounds, and when to stop. */
#include <float.h>

#include "messages/messages.h"
#include "messages/survey.h"
#include "messages/sweep.h"

enum {
    PLAN_ITERATIONS = 1000,
    DRAW_ITERATIONS = 200,
    MAX_PRODUCT_PATIENCE = 4,
    SHORTEST_STRIDE = 4,
    LONGEST_STRIDE = 32,
    GREED_STEPS = 4, /* of TRW-S, to break ties */
    RAMP_STEPS = 6   /* of max-product, to leave its warm start */
};
#define MOMENTUM 0.9
#define GREEDY_MOMENTUM 0.5
#define WARM_GAIN 1e-4      /* per iteration, as a share of the dual's height */
#define SLOW_GREED_WORK 1e5 /* cheaper sweeps break ties in more steps */

typedef struct {
    pm_sweep sweep;
    int32_t *candidate;
} workspace;

typedef struct {
    int algorithm, wanted;
    int32_t iterations; /* the most allowed; becomes the number done */
    bool is_draw;
    bool has_quantum; /* the unary costs are the model's own, so the bound may be rounded up */
    bool keep_messages;
} request;

/* The gain per iteration below which going on does not pay. A solve measures it against how far the
 * bound is above the trivial one, and is the more patient the less an iteration costs. A draw measures
 * it in nats per variable, the scale of its noise. */
static double least_gain(const pm_network *network, const request *job, double height)
{
    if (job->is_draw) return 1e-4 * network->model->n;
    return PM_MIN(network->work * 1e-12, 5e-5) * height;
}

/* In least gains: a gap that is left open unless sweeps are cheap, one that is worth more patience, and a
 * rise of the dual in one iteration that shows that no labelling could close the gap yet. */
enum { FAIR_GAP = 12, NARROW_GAP = 200, STEEP_RISE = 30 };
/* A narrow gap accepts gains this many times smaller. The rest serve gaps that may well close. */
enum { NARROW_PATIENCE = 64, MOST_REPRIEVES = 3, FEW_QUANTA = 100, FEW_ROUNDINGS = 100 };
#define CHEAP_WORK 1e6
#define DEAR_WORK 8e6

/* One minimisation under way. */
typedef struct {
    pm_sweep *sweep;
    const request *job;
    double *scratch;
    pm_outcome *outcome;
    int32_t *best; /* trades places with the sweep's labels when those are better */
    bool has_labels;
    bool settles; /* a stride measures the last change of the messages */
    int32_t done;
    pm_totals totals; /* of the last stride */
} progress;

/* Does `count` iterations, or fewer if no more are allowed, up to the middle of the last. That one goes
 * forward by `last_pass`, and is decoded if labels are both `due` and wanted. The best are kept. */
static int advance(progress *self, int32_t count, int last_pass, bool due, pm_run *run)
{
    uint8_t passes[2 * LONGEST_STRIDE + 1];
    int n_passes = 0;
    count = PM_MIN(count, self->job->iterations - self->done);
    for (int32_t t = 0; t < count; t++, self->done++) {
        bool settles = self->settles && t >= count - 2;
        if (self->done > 0) passes[n_passes++] = settles ? PM_PASS_SETTLE : PM_PASS_BACKWARD;
        passes[n_passes++] = (uint8_t)(t < count - 1 ? PM_PASS_FORWARD : last_pass);
    }
    bool decodes = due && self->job->wanted & PM_WANT_LABELS;
    if (decodes) passes[n_passes++] = PM_PASS_DECODE;
    pm_sweep *sweep = self->sweep;
    int32_t *labels = sweep->labels;
    int status = pm_sweep_run(sweep, passes, n_passes, self->scratch, &self->totals, run);
    if (status == PM_OK && decodes && (self->totals.energy < self->outcome->energy || !self->has_labels))
        sweep->labels = self->best, self->best = labels, self->outcome->energy = self->totals.energy,
        self->has_labels = true;
    return status;
}

/* Raises the bound to what the totals prove, given that every energy is a multiple of `quantum`. */
static void improve_bound(const pm_totals *totals, double quantum, pm_outcome *outcome)
{
    pm_sum sum = totals->least_unary;
    pm_sum_add(&sum, totals->bound.high), pm_sum_add(&sum, totals->bound.low);
    /* Slack that comes of huge messages says nothing about how precisely the energy is known. */
    double bound = pm_sum_value(sum), size = fabs(bound) + fabs(totals->least_unary.high);
    double rounding = PM_MIN(2 * totals->slack, 256 * DBL_EPSILON * size) + 4 * DBL_EPSILON * fabs(bound);
    if (outcome->energy - bound <= rounding) bound = outcome->energy;
    if (quantum > 0) bound = PM_MAX(bound, ceil((bound - rounding) / quantum - 1e-6) * quantum);
    outcome->bound = PM_MAX(outcome->bound, bound);
}

/* Where the relaxation is loose the beliefs tie, and decode badly. Turning TRW-S into max-product by degrees
 * breaks those ties together, and leaves the labels that were clear. */
static int break_ties(progress *self, double gap_in_fair_gaps, pm_run *run)
{
    bool is_draw = self->job->is_draw, slowly = !is_draw && self->sweep->network->work < SLOW_GREED_WORK;
    /* A fair gap is worth a few more iterations after a long climb, and a single one after a short climb. */
    bool briefly = gap_in_fair_gaps <= 1 && self->done < 6 * GREED_STEPS;
    if (gap_in_fair_gaps <= (is_draw ? 1 : 1.0 / FAIR_GAP)) return PM_OK;
    int n_steps = briefly ? 1 : slowly ? 4 * GREED_STEPS : GREED_STEPS, status = PM_OK;
    self->sweep->momentum = 0;
    for (int step = 1; step <= n_steps && self->done < self->job->iterations; step++) {
        self->sweep->greed = briefly ? 0.5 : (double)step / n_steps;
        /* The first quarter of the way hardly changes the labels. */
        PM_TRY(advance(self, briefly ? 1 : 2, PM_PASS_FORWARD, self->sweep->greed > 0.25, run));
    }
done:
    return status;
}

/* What the measured duals have shown so far. */
typedef struct {
    double least_unary, quantum, dual, fair_gap;
    bool finished;
    bool near; /* the dual has slowed so much that labels might close the gap */
    int n_dips, reprieves;
} ascent;

/* Does a stride, judges it by its measured dual, and says whether to prove a bound. */
static int take_stride(progress *self, ascent *so_far, int32_t stride, bool *proves, pm_run *run)
{
    pm_sweep *sweep = self->sweep;
    const pm_network *network = sweep->network;
    bool decodes = so_far->near || so_far->dual == -INFINITY || network->work < PM_THREAD_WORK;
    int status = advance(self, stride, PM_PASS_MEASURE, decodes, run);
    if (status != PM_OK) return status;
    double dual = pm_sum_value(self->totals.bound), rise = dual - so_far->dual;
    double noise = (network->width == 1 ? 64 * DBL_EPSILON : FLT_EPSILON / 4) * fabs(dual);
    double least = least_gain(network, self->job, PM_MAX(dual - network->least_pairs, 0));
    double steep = STEEP_RISE * least * stride + noise;
    so_far->near = rise <= steep;
    if (so_far->near && !decodes) status = advance(self, 0, PM_PASS_MEASURE, true, run);
    double gap = self->outcome->energy - so_far->least_unary - dual;

    /* A dip shows that momentum has overshot. A steep one, or a third, shows that it is too strong. */
    bool dipped = sweep->momentum > 0 && rise < -noise;
    if (dipped) sweep->age = 0;
    if (dipped && (rise < -steep || ++so_far->n_dips % 3 == 0))
        sweep->momentum = sweep->momentum > MOMENTUM / 2 ? 0.6 * sweep->momentum : 0;
    so_far->dual = dual;

    so_far->fair_gap = network->work > CHEAP_WORK ? FAIR_GAP * least : 0;
    double patience = self->job->is_draw          ? 1
                      : network->work > DEAR_WORK ? 0.5
                      : gap <= NARROW_GAP * least ? NARROW_PATIENCE
                                                  : 1;
    bool stalled = !dipped && rise * patience <= least * stride;
    /* A gap of a few quanta or roundings, or of less than one gain, may well close. */
    bool few_quanta = so_far->quantum > 0 && gap <= FEW_QUANTA * so_far->quantum;
    so_far->finished = stalled || so_far->reprieves > 0 || (gap <= so_far->fair_gap && !few_quanta);
    if (so_far->finished && !self->job->is_draw && gap <= PM_MAX(least, FEW_ROUNDINGS * noise)) {
        /* Momentum would keep stirring the last digits. */
        if (so_far->reprieves > 0) sweep->momentum = 0;
        so_far->finished = so_far->reprieves++ == MOST_REPRIEVES;
    }
    *proves = so_far->finished || gap <= so_far->quantum + 2 * noise;
    return status;
}

/* The dual is watched as the sweeps round it, and proved only at the end or when it may close the gap. */
static int climb(progress *self, double least_unary, pm_run *run)
{
    pm_sweep *sweep = self->sweep;
    const pm_network *network = sweep->network;
    const request *job = self->job;
    pm_outcome *outcome = self->outcome;
    ascent so_far = {least_unary, .dual = -INFINITY, .finished = network->is_forest};
    int status = PM_OK;
    if (job->has_quantum) PM_TRY(pm_cost_quantum(network->model, &so_far.quantum, run));
    sweep->momentum = network->is_forest ? 0 : MOMENTUM, sweep->age = 0, sweep->greed = 0;
    for (;;) {
        int32_t stride =
            PM_MIN(PM_CLIP(so_far.reprieves ? 0 : self->done / 6, SHORTEST_STRIDE, LONGEST_STRIDE),
                   job->iterations - 1 - self->done);
        bool proves = so_far.finished |= stride <= 0;
        if (!proves) PM_TRY(take_stride(self, &so_far, stride, &proves, run));
        if (!proves) continue;
        PM_TRY(advance(self, 1, PM_PASS_CERTIFY, true, run));
        improve_bound(&self->totals, so_far.quantum, outcome);
        if (network->is_forest && outcome->energy < INFINITY) outcome->bound = outcome->energy;
        if (so_far.finished || outcome->bound >= outcome->energy || self->done >= job->iterations) break;
    }
    if (job->wanted & PM_WANT_LABELS && outcome->energy > outcome->bound && !network->is_forest) {
        pm_totals proof = self->totals;
        status = break_ties(
            self, so_far.fair_gap > 0 ? (outcome->energy - outcome->bound) / so_far.fair_gap : INFINITY, run);
        improve_bound(&proof, so_far.quantum, outcome);
    }
done:
    return status;
}

/* From zero messages, max-product counts the first evidence that it meets many times over, and under strong
 * coupling freezes into patches that follow the order of the sweep. So it starts where TRW-S has slowed. */
static int warm_up(progress *self, pm_run *run)
{
    pm_sweep *sweep = self->sweep;
    int status = PM_OK;
    sweep->momentum = MOMENTUM, sweep->age = 0, sweep->greed = 0;
    for (double before = -INFINITY; self->done < self->job->iterations / 2;) {
        PM_TRY(advance(self, SHORTEST_STRIDE, PM_PASS_MEASURE, false, run));
        double dual = pm_sum_value(self->totals.bound);
        if (dual - before <= SHORTEST_STRIDE * WARM_GAIN * fabs(dual - sweep->network->least_pairs)) break;
        before = dual;
    }
done:
    return status;
}

/* Raises the shares to max-product's, slowly at first, since that is when the labels are decided. */
static int grow_greedy(progress *self, pm_run *run)
{
    pm_sweep *sweep = self->sweep;
    int status = PM_OK;
    sweep->momentum = GREEDY_MOMENTUM;
    for (int step = 1, last = false; !last; step++) {
        last = step == RAMP_STEPS || self->done + 2 >= self->job->iterations;
        sweep->greed = (double)(step * step) / (RAMP_STEPS * RAMP_STEPS);
        PM_TRY(advance(self, 2, PM_PASS_FORWARD, last, run));
    }
    sweep->momentum = 0, self->settles = true;
done:
    return status;
}

/* Max-product need not converge, so it also stops once its labels no longer improve. */
static int wander(progress *self, double least_unary, pm_run *run)
{
    const pm_network *network = self->sweep->network;
    const request *job = self->job;
    int status;
    if (network->is_forest) return advance(self, 1, PM_PASS_FORWARD, true, run);
    PM_TRY(warm_up(self, run));
    if (job->keep_messages) goto done;
    PM_TRY(grow_greedy(self, run));
    double unit = PM_MIN(network->longest_step, 1);
    for (int32_t idle = 0, start = self->done;
         idle < (job->is_draw ? 2 : MAX_PRODUCT_PATIENCE) && self->done < job->iterations;) {
        int32_t stride = PM_CLIP((self->done - start) / 3, SHORTEST_STRIDE, LONGEST_STRIDE);
        double before = self->outcome->energy;
        PM_TRY(advance(self, stride, PM_PASS_FORWARD, true, run));
        if (self->totals.change < 1e-6 * unit) break;
        double height = self->outcome->energy - least_unary - network->least_pairs;
        double least = least_gain(network, job, height) * stride;
        bool hopeful =
            height < INFINITY ? before - self->totals.energy > least : self->done < DRAW_ITERATIONS;
        /* Labels that swing are likelier to hit on something than labels that creep. */
        idle = hopeful ? 0 : idle + (self->totals.energy - before > least ? 1 : 2);
        /* Rounding keeps tied messages drifting. */
        if (idle && self->totals.change < 1e-3 * unit) break;
    }
done:
    return status;
}

static int iterate(workspace *own, const double *unary, request *job, int32_t *labels, pm_outcome *outcome,
                   pm_run *run)
{
    pm_sweep *sweep = &own->sweep;
    const pm_network *network = sweep->network;
    pm_arena arena = {0};
    double *scratch = PM_NEW(&arena, double, pm_sweep_threads(network, run) * pm_scratch_size(network));
    progress self = {sweep, job, scratch, outcome, labels, .has_labels = outcome->energy < INFINITY};
    int status;
    PM_TRY(pm_arena_status(&arena));
    sweep->unary = unary, sweep->labels = own->candidate, outcome->bound = -INFINITY;
    PM_TRY(pm_sweep_run(sweep, (uint8_t[]){PM_PASS_LOAD}, 1, scratch, &self.totals, run));
    bool has_dual = job->algorithm == PM_TRWS || (network->is_forest && !job->is_draw);
    PM_TRY((has_dual ? climb : wander)(&self, pm_sum_value(self.totals.least_unary), run));
    if (job->keep_messages)
        PM_TRY(pm_sweep_run(sweep, (uint8_t[]){PM_PASS_BACKWARD}, 1, scratch, &self.totals, run));
    if (self.best != labels) memcpy(labels, self.best, (size_t)network->model->n * sizeof *labels);
    job->iterations = self.done;
done:
    pm_arena_free(&arena);
    return status;
}

static int open_workspace(workspace *own, const pm_network *network, pm_arena *arena)
{
    own->candidate = PM_NEW(arena, int32_t, network->model->n);
    return pm_sweep_open(&own->sweep, network, arena);
}

int pm_messages_solve(const pm_model *model, int algorithm, int32_t *iterations, int32_t *labels,
                      pm_outcome *outcome, pm_run *run)
{
    pm_arena arena = {0};
    pm_network network;
    workspace own;
    request job = {algorithm, PM_WANT_LABELS | PM_WANT_BOUND, *iterations, .has_quantum = true};
    int status;
    PM_TRY(pm_network_build(&network, model, algorithm, &arena, run));
    PM_TRY(open_workspace(&own, &network, &arena));
    PM_TRY(iterate(&own, model->unary, &job, labels, outcome, run));
    *iterations = job.iterations;
done:
    pm_arena_free(&arena);
    return status;
}

typedef struct {
    pm_plan base;
    pm_network network;
    int algorithm;
    void *messages;
} message_plan;

static void *open_plan(const pm_plan *base, pm_arena *arena)
{
    const message_plan *plan = (const message_plan *)base;
    workspace *own = PM_NEW(arena, workspace, 1);
    return own && open_workspace(own, &plan->network, arena) == PM_OK ? own : NULL;
}

static int solve_plan(const pm_plan *base, void *space, const double *unary, int wanted, int32_t *labels,
                      pm_outcome *outcome, pm_run *run)
{
    const message_plan *plan = (const message_plan *)base;
    workspace *own = space;
    request job = {plan->algorithm, wanted, DRAW_ITERATIONS, .is_draw = true};
    *outcome = (pm_outcome){INFINITY, -INFINITY};
    if (plan->algorithm == PM_MAX_PRODUCT && !(wanted & PM_WANT_LABELS)) return PM_OK;
    memcpy(own->sweep.messages, plan->messages,
           (size_t)plan->network.state_size * pm_real_size(&plan->network));
    int status = iterate(own, unary, &job, labels, outcome, run);
    if (!(wanted & PM_WANT_BOUND)) outcome->bound = -INFINITY;
    return status;
}

int pm_messages_plan(const pm_model *model, int algorithm, pm_plan **result, pm_run *run)
{
    message_plan *plan = pm_plan_new(model, sizeof *plan);
    if (!plan) return PM_NO_MEMORY;
    *result = &plan->base;
    plan->base.open = open_plan, plan->base.solve = solve_plan, plan->algorithm = algorithm;
    pm_arena arena = {0};
    workspace own;
    pm_outcome outcome = {INFINITY, -INFINITY};
    request job = {algorithm, PM_WANT_BOUND, PLAN_ITERATIONS, .keep_messages = true};
    int status;
    PM_TRY(pm_network_build(&plan->network, model, algorithm, &plan->base.arena, run));
    plan->messages = pm_arena_take(&plan->base.arena, plan->network.state_size, pm_real_size(&plan->network));
    int32_t *labels = PM_NEW(&arena, int32_t, model->n);
    PM_TRY(pm_arena_status(&plan->base.arena));
    PM_TRY(open_workspace(&own, &plan->network, &arena));
    if (!plan->network.is_forest) PM_TRY(iterate(&own, model->unary, &job, labels, &outcome, run));
    memcpy(plan->messages, own.sweep.messages,
           (size_t)plan->network.state_size * pm_real_size(&plan->network));
done:
    pm_arena_free(&arena);
    return status;
}
