/* Max-product and TRW-S: when to look at labels and bounds, and when to stop. */
#include <float.h>

#include "messages/messages.h"
#include "messages/sweep.h"

enum { PLAN_ITERATIONS = 1000, DRAW_ITERATIONS = 200, MAX_PRODUCT_PATIENCE = 4 };

typedef struct {
    pm_sweep sweep;
    int32_t *candidate;
    void *previous;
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

/* A gap worth this many least gains is left open, unless sweeps are cheap. */
enum { GAP_IN_GAINS = 12 };
#define CHEAP_WORK 1e6

static int improve_labels(workspace *own, double *scratch, int32_t *labels, pm_outcome *outcome, bool *have,
                          pm_run *run)
{
    const pm_model *model = own->sweep.network->model;
    pm_totals totals;
    own->sweep.labels = own->candidate;
    int status = pm_sweep_run(&own->sweep, PM_PASS_DECODE, 1, scratch, &totals, run);
    if (status != PM_OK) return status;
    double energy = PM_KERNEL(run, pm_energy)(model, own->sweep.unary, own->candidate);
    if (energy < outcome->energy || !*have) {
        memcpy(labels, own->candidate, (size_t)model->n * sizeof *labels);
        outcome->energy = energy, *have = true;
    }
    return PM_OK;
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

/* Ends the iteration under way, if `halfway`, and does `count` more. Where the workspace has room for it,
 * the last two backward passes show how much the messages still change. */
static int run_iterations(workspace *own, bool halfway, int32_t count, double *scratch, double *change,
                          pm_run *run)
{
    int32_t n_passes = halfway + 2 * count, n_watched = own->previous && count >= 2 ? 4 : 0;
    pm_totals totals;
    int status = PM_OK;
    if (n_passes > n_watched)
        PM_TRY(pm_sweep_run(&own->sweep, halfway ? PM_PASS_BACKWARD : PM_PASS_FORWARD, n_passes - n_watched,
                            scratch, &totals, run));
    if (!n_watched) goto done;
    pm_sweep watched = own->sweep;
    watched.previous = own->previous;
    PM_TRY(pm_sweep_run(&watched, PM_PASS_FORWARD, n_watched, scratch, &totals, run));
    *change = totals.change;
done:
    return status;
}

static int iterate(workspace *own, const double *unary, request *job, int32_t *labels, pm_outcome *outcome,
                   pm_run *run)
{
    pm_sweep *sweep = &own->sweep;
    const pm_network *network = sweep->network;
    bool is_forest = network->layout.is_forest, have_labels = outcome->energy < INFINITY;
    bool has_dual = job->algorithm == PM_TRWS || (is_forest && !job->is_draw);
    pm_arena arena = {0};
    double *scratch = PM_NEW(&arena, double, pm_sweep_threads(network, run) * pm_scratch_size(network));
    double quantum = has_dual && job->has_quantum ? pm_cost_quantum(network->model) : 0;
    double last_dual = -INFINITY, last_energy = INFINITY, change = INFINITY;
    int32_t done = 0, idle_checks = 0;
    pm_totals totals;
    int status;
    PM_TRY(pm_arena_status(&arena));
    sweep->unary = unary, outcome->bound = -INFINITY;
    PM_TRY(pm_sweep_run(sweep, PM_PASS_LOAD, 1, scratch, &totals, run));
    double trivial_bound = pm_sum_value(totals.least_unary) + network->least_pairs;

    for (bool finished = false; !finished;) {
        int32_t stride = is_forest ? 1 : PM_MIN(PM_MAX(4, done / 3), job->iterations - done);
        PM_TRY(run_iterations(own, done > 0, stride - 1, scratch, &change, run));
        PM_TRY(pm_sweep_run(sweep, has_dual ? PM_PASS_CERTIFY : PM_PASS_FORWARD, 1, scratch, &totals, run));
        done += stride;
        if (job->wanted & PM_WANT_LABELS)
            PM_TRY(improve_labels(own, scratch, labels, outcome, &have_labels, run));
        double gain = outcome->energy < last_energy ? last_energy - outcome->energy : 0;
        last_energy = outcome->energy;
        if (has_dual) {
            improve_bound(&totals, quantum, outcome);
            if (is_forest && outcome->energy < INFINITY) outcome->bound = outcome->energy;
            double dual = pm_sum_value(totals.bound);
            double least = least_gain(network, job, PM_MAX(dual - network->least_pairs, 0));
            double fair_gap = network->work > CHEAP_WORK ? GAP_IN_GAINS * least : 0;
            /* The labels gain by fits and starts, long after moves or descent would finish them faster. */
            finished = gain / 8 + dual - last_dual <= least * stride + totals.slack ||
                       outcome->energy - outcome->bound <= fair_gap;
            last_dual = dual;
        } else {
            /* Max-product need not converge, so it also stops once its labels no longer improve. */
            bool hopeful = outcome->energy < INFINITY
                               ? gain > least_gain(network, job, outcome->energy - trivial_bound) * stride
                               : done < DRAW_ITERATIONS;
            idle_checks = hopeful ? 0 : idle_checks + 1;
            finished = change < 1e-6 || idle_checks >= (job->is_draw ? 2 : MAX_PRODUCT_PATIENCE);
        }
        finished |= is_forest || done >= job->iterations;
    }
    if (job->keep_messages) PM_TRY(run_iterations(own, true, 0, scratch, &change, run));
    job->iterations = done;
done:
    pm_arena_free(&arena);
    return status;
}

static int open_workspace(workspace *own, const pm_network *network, int algorithm, pm_arena *arena)
{
    own->candidate = PM_NEW(arena, int32_t, network->model->n);
    bool watched = algorithm == PM_MAX_PRODUCT && !network->layout.is_forest;
    own->previous = watched ? pm_arena_take(arena, network->message_size, pm_real_size(network)) : NULL;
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
    PM_TRY(open_workspace(&own, &network, algorithm, &arena));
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
    return own && open_workspace(own, &plan->network, plan->algorithm, arena) == PM_OK ? own : NULL;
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
           (size_t)plan->network.message_size * pm_real_size(&plan->network));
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
    request job = {algorithm, algorithm == PM_TRWS ? PM_WANT_BOUND : PM_WANT_LABELS, PLAN_ITERATIONS,
                   .keep_messages = true};
    int status;
    PM_TRY(pm_network_build(&plan->network, model, algorithm, &plan->base.arena, run));
    plan->messages =
        pm_arena_take(&plan->base.arena, plan->network.message_size, pm_real_size(&plan->network));
    int32_t *labels = PM_NEW(&arena, int32_t, model->n);
    PM_TRY(pm_arena_status(&plan->base.arena));
    PM_TRY(open_workspace(&own, &plan->network, algorithm, &arena));
    own.sweep.messages = plan->messages;
    if (!plan->network.layout.is_forest) PM_TRY(iterate(&own, model->unary, &job, labels, &outcome, run));
done:
    pm_arena_free(&arena);
    return status;
}
