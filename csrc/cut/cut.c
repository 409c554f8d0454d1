#include "cut/rules.h"

/* Sweeps run as a wavefront, several at once and each `reach` behind the last, to stay in cache. */
enum { STRIDE = 2048, CACHE_BYTES = 256 << 10, LEAST_DEPTH = 4, MOST_DEPTH = 64 };

/* Sweeping a listed edge costs LIST_COST times as much as one in a band. Every finish may take at least
 * LEAST_BUDGET steps. */
enum { LIST_COST = 48, LEAST_BUDGET = 512 };

int pm_cut_init(pm_cut *cut, const pm_network *network, pm_arena *arena)
{
    int64_t padded = pm_round_up(network->n, PM_PLANE_ALIGN);
    int16_t *side = PM_NEW(arena, int16_t, network->reach + padded);
    *cut = (pm_cut){.network = network,
                    .flow = PM_NEW(arena, int16_t, network->n_flows),
                    .side = side ? side + network->reach : NULL,
                    .slope = PM_NEW(arena, int16_t, padded),
                    .excess = PM_NEW(arena, double, network->n),
                    .inflow = PM_NEW(arena, uint32_t, network->edges ? padded : 0),
                    .block_sums = PM_NEW(arena, double, pm_ceil_div(network->n, PM_BLOCK))};
    pm_finisher_init(&cut->finisher, network, arena);
    return pm_arena_status(arena);
}

typedef struct {
    pm_cut *cut;
    const pm_cut_problem *problem;
    const pm_capacities *capacities;
    int sweeps, depth;

    int64_t reached[PM_MOST_SWEEPS / LEAST_DEPTH];
} job;

static void load_block(void *argument, int64_t first, int64_t end, pm_run *run)
{
    PM_KERNEL(run, pm_load_slopes)(((job *)argument)->cut, ((job *)argument)->problem, first, end);
}

static void guess_block(void *argument, int64_t first, int64_t end, pm_run *run)
{
    PM_KERNEL(run, pm_guess_sides)(((job *)argument)->cut, first, end);
}

static void count_block(void *argument, int64_t first, int64_t end, pm_run *run)
{
    job *self = argument;
    self->cut->block_sums[first / PM_BLOCK] =
        (double)PM_KERNEL(run, pm_scan)(self->cut, self->capacities, first, end, NULL);
}

static void certify_block(void *argument, int64_t first, int64_t end, pm_run *run)
{
    job *self = argument;
    self->cut->block_sums[first / PM_BLOCK] =
        PM_KERNEL(run, pm_certify)(self->cut, self->problem, first, end);
}

static double sum_of_blocks(const pm_cut *cut)
{
    pm_sum sum = {0, 0};
    for (int64_t b = 0; b * PM_BLOCK < cut->network->n; b++) {
        if (cut->block_sums[b] == INFINITY) return INFINITY;
        pm_sum_add(&sum, cut->block_sums[b]);
    }
    return pm_sum_value(sum);
}

/* Takes `depth` sweeps over the whole grid. Passes on different threads follow each other. */
static int pass(void *argument, int64_t index, pm_run *run)
{
    job *self = argument;
    const pm_network *network = self->cut->network;
    int done = (int)index * self->depth, depth = PM_MIN(self->depth, self->sweeps - done), status = PM_OK;
    int64_t end = pm_round_up(network->n, PM_PLANE_ALIGN), lag = (depth - 1) * network->reach, allowed = 0;
    /* Waking a thread takes as long as sweeping several blocks. */
    int64_t lead = PM_CLIP(end / 16, PM_BLOCK, 16 * PM_BLOCK);
    for (int64_t front = 0, posted = 0; front < end + lag; front += STRIDE) {
        int64_t needed = PM_MIN(front + STRIDE + network->reach, end);
        if (index && needed > allowed)
            PM_TRY(pm_await(run, &self->reached[index - 1], allowed = PM_MIN(needed + lead, end)));
        for (int k = 0; k < depth; k++) {
            int64_t at = front - k * network->reach, first = PM_MAX(at, 0), stop = PM_MIN(at + STRIDE, end);
            if (first < stop)
                PM_KERNEL(run, pm_sweep)(self->cut, self->capacities, self->sweeps - done - k, first, stop);
        }
        if (front >= posted + lead / 2) {
            pm_post(run, &self->reached[index], (posted = front) - lag);
            PM_TRY(pm_poll(run));
        }
    }
    pm_post(run, &self->reached[index], end);
done:
    return status;
}

static int sweep_round(pm_cut *cut, const pm_capacities *capacities, int sweeps, pm_run *run)
{
    const pm_network *network = cut->network;
    int64_t end = pm_round_up(network->n, PM_PLANE_ALIGN);
    memset(cut->side, 0, (size_t)end * sizeof *cut->side);
    if (network->n_flows <= 2048) {
        for (int left = sweeps; left > 0; left--) PM_KERNEL(run, pm_sweep)(cut, capacities, left, 0, end);
        return PM_OK;
    }
    job self;
    self.cut = cut, self.capacities = capacities, self.sweeps = sweeps;
    int64_t bytes_per_sweep = (network->reach + 64) * (4 + 6 * (int64_t)network->n_bands);
    int threads = network->n >= 4 * PM_BLOCK ? run->n_threads : 1;
    int64_t deepest = PM_CLIP(CACHE_BYTES / bytes_per_sweep, LEAST_DEPTH, MOST_DEPTH);
    self.depth =
        (int)PM_MAX(LEAST_DEPTH, pm_ceil_div(sweeps, pm_round_up(pm_ceil_div(sweeps, deepest), threads)));
    int64_t n_passes = pm_ceil_div(sweeps, self.depth);
    memset(self.reached, 0, (size_t)n_passes * sizeof *self.reached);
    return pm_parallel_on(run, threads, n_passes, pass, &self);
}

int pm_cut_load(pm_cut *cut, const pm_cut_problem *problem, pm_run *run)
{
    job self;
    self.cut = cut, self.problem = problem;
    if (problem->start) memcpy(cut->flow, problem->start, (size_t)cut->network->n_flows * sizeof *cut->flow);
    return pm_for_blocks(run, cut->network->n, load_block, &self);
}

static int64_t scan_list(const pm_cut *cut, const pm_capacities *capacities, pm_finisher *finisher)
{
    int64_t count = 0;
    for (int64_t e = 0; e < cut->network->n_flows; e++) {
        int32_t i = cut->network->edges[2 * e], j = cut->network->edges[2 * e + 1];
        int16_t found =
            violation(cut->side[i], cut->side[j], cut->flow[e], capacities->ahead[e], capacities->back[e]);
        count -= found;
        if (finisher && found) pm_finisher_seed(finisher, cut->side[i] ? i : j);
    }
    return count;
}

int pm_cut_diffuse(pm_cut *cut, const pm_capacities *capacities, int sweeps, int64_t *violations, pm_run *run)
{
    int status;
    job self;
    self.cut = cut, self.capacities = capacities;
    if (cut->network->edges) {
        PM_TRY(PM_KERNEL(run, pm_sweep_list)(cut, capacities, sweeps, run));
        if (violations) *violations = scan_list(cut, capacities, NULL);
        goto done;
    }
    PM_TRY(sweep_round(cut, capacities, PM_MIN(sweeps, PM_MOST_SWEEPS), run));
    if (!violations) goto done;
    PM_TRY(pm_for_blocks(run, cut->network->n, guess_block, &self));
    PM_TRY(pm_for_blocks(run, cut->network->n, count_block, &self));
    *violations = (int64_t)sum_of_blocks(cut);
done:
    return status;
}

static int finish(pm_cut *cut, const pm_cut_problem *problem, int64_t budget, pm_outcome *outcome,
                  pm_run *run)
{
    const pm_network *network = cut->network;
    const pm_capacities *capacities = problem->capacities;
    int status;
    job self;
    self.cut = cut, self.problem = problem;
    PM_TRY(pm_for_blocks(run, network->n, certify_block, &self));
    if ((outcome->bound = sum_of_blocks(cut)) == INFINITY) return PM_INFEASIBLE;
    pm_finisher_begin(&cut->finisher,
                      (pm_residual){capacities, cut->excess, cut->side, cut->flow, .stride = 1});
    if (network->edges) scan_list(cut, capacities, &cut->finisher);
    for (int64_t first = 0; !network->edges && first < network->n; first += 16 * PM_BLOCK) {
        PM_KERNEL(run, pm_scan)(cut, capacities, first, PM_MIN(first + 16 * PM_BLOCK, network->n),
                                &cut->finisher);
        if (first) PM_TRY(pm_poll(run));
    }
    status = pm_finisher_run(&cut->finisher, budget, outcome, run);
done:
    return status;
}

int pm_cut_attempt(pm_cut *cut, const pm_cut_problem *problem, int sweeps, double patience,
                   int64_t *violations, pm_outcome *outcome, pm_run *run)
{
    const pm_network *network = cut->network;
    double cost = (sweeps + 4) * (double)network->n_flows * (network->edges ? LIST_COST : 1);
    int64_t budget = (int64_t)(patience * cost) / PM_SWEEPS_PER_STEP + LEAST_BUDGET,
            before = violations ? *violations : 0;
    if (sweeps == 0 || sweeps >= PM_MOST_SWEEPS) budget = INT64_MAX;
    int status = PM_OK;
    outcome->energy = INFINITY;
    if (sweeps) PM_TRY(pm_cut_diffuse(cut, problem->capacities, sweeps, violations, run));
    /* Violations that more sweeps did not thin out are rounding noise, which the finish clears quickly. */
    bool hopeless = violations && *violations > budget / PM_STEPS_PER_VIOLATION &&
                    (!before || *violations < before || sweeps < 64);
    if (!hopeless) PM_TRY(finish(cut, problem, budget, outcome, run));
done:
    return status;
}

int pm_cut_solve(pm_cut *cut, const pm_cut_problem *given, pm_outcome *outcome, pm_run *run)
{
    pm_cut_problem problem = *given;
    int64_t violations = 0;
    int status;
    PM_TRY(pm_cut_load(cut, &problem, run));
    problem.start = NULL;
    /* Sweeps of a list are dear, and seldom save what a finish that was given up has cost. */
    double patience = problem.sweeps_known ? 8 : cut->network->edges ? 4 : 0.7;
    for (int sweeps = cut->network->n_flows ? problem.sweeps : 0;; sweeps *= 4) {
        PM_TRY(pm_cut_attempt(cut, &problem, sweeps, patience, problem.sweeps_known ? NULL : &violations,
                              outcome, run));
        if (outcome->energy < INFINITY) break;
        /* The excess has overwritten the noise. */
        if (problem.noise) PM_TRY(pm_cut_load(cut, &problem, run));
    }
done:
    return status;
}

int pm_cut_solve_cold(pm_cut *cut, pm_capacities *capacities, const double *costs, pm_outcome *outcome,
                      double *magnitude, pm_run *run)
{
    const pm_network *network = cut->network;
    pm_cut_problem problem = {.capacities = capacities, .costs = costs, .sweeps = network->edges ? 16 : 24};
    int status;
    double size, cheapest = PM_KERNEL(run, pm_sum_cheapest)(costs, network->n, &size);
    PM_TRY(pm_capacities_round(capacities, network, pm_choose_unit(network, capacities, costs, 0), run));
    for (;; problem.sweeps = 0) {
        memset(cut->flow, 0, (size_t)network->n_flows * sizeof *cut->flow);
        PM_TRY(pm_cut_solve(cut, &problem, outcome, run));
        *magnitude = size + fabs(outcome->energy - cheapest);
        /* Diffusion can move far more than the cut costs, and so round away small costs.
         * Augmenting paths alone move no more than it costs. */
        double allowed = 0x1p14 * *magnitude / capacities->unit;
        if ((double)network->n_flows * PM_FLOW_LIMIT <= allowed) break;
        int64_t moved = 0;
        for (int64_t k = 0; k < network->n_flows; k++) moved += PM_MAX(cut->flow[k], -cut->flow[k]);
        if ((double)moved <= allowed) break;
    }
done:
    return status;
}
