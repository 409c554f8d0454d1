/* Decides between more diffusion and the finish. */
#include "base/bits.h"
#include "cut/kernels.h"

/* Sweeping a listed edge costs LIST_COST times as much as one in a band, and a round costs ROUND_COST
 * sweeps beyond its own. Every finish may take at least LEAST_BUDGET steps. */
enum { LIST_COST = 48, ROUND_COST = 3, LEAST_BUDGET = 512 };

/* One that may be read up to `reach` before its start. */
static int16_t *new_plane(const pm_network *network, pm_arena *arena)
{
    int16_t *plane = PM_NEW(arena, int16_t, network->reach + pm_tile_count(network) * PM_TILE);
    return plane ? plane + network->reach : NULL;
}

int pm_cut_init(pm_cut *cut, const pm_network *network, pm_arena *arena)
{
    int64_t n_tiles = pm_tile_count(network);
    *cut = (pm_cut){.network = network,
                    .flow = PM_NEW(arena, int16_t, network->n_flows),
                    .side = new_plane(network, arena),
                    .slope = new_plane(network, arena),
                    .violated = PM_NEW(arena, uint32_t, n_tiles),
                    .doubted = PM_NEW(arena, uint32_t, n_tiles),
                    .block_sums = PM_NEW(arena, double, pm_ceil_div(network->n, PM_BLOCK))};
    if (network->edges) cut->inflow = PM_NEW(arena, uint32_t, n_tiles *PM_TILE);
    if (pm_can_focus(network))
        cut->focus = (pm_focus){.firsts = PM_NEW(arena, int32_t, n_tiles),
                                .before = PM_NEW(arena, int32_t, n_tiles + 1),
                                .near = PM_NEW(arena, uint32_t, n_tiles),
                                .spread = PM_NEW(arena, uint32_t, n_tiles),
                                .open = new_plane(network, arena)};
    pm_finisher_init(&cut->finisher, network, arena);
    return pm_arena_status(arena);
}

int pm_cut_summarise(pm_cut_summary *summary, const double *costs, int32_t n, pm_arena *arena)
{
    summary->slopes = PM_NEW(arena, float, n);
    summary->tile_costs = PM_NEW(arena, double, 2 * pm_ceil_div(n, PM_TILE));
    if (arena->failed) return PM_NO_MEMORY;
    for (int64_t first = 0; first < n; first += PM_TILE) {
        double sums[2] = {0, 0}, sizes[2] = {0, 0};
        for (int64_t i = first; i < PM_MIN(first + PM_TILE, n); i++) {
            summary->slopes[i] = pm_slope(costs, i);
            for (int k = 0; k < 2; k++) sums[k] += costs[2 * i + k], sizes[k] += fabs(costs[2 * i + k]);
        }
        for (int k = 0; k < 2; k++)
            summary->tile_costs[2 * (first / PM_TILE) + k] =
                sizes[k] < 0x1p14 && first + PM_TILE <= n ? sums[k] : INFINITY;
    }
    return PM_OK;
}

static int finish(pm_cut *cut, const pm_cut_problem *problem, int64_t budget, double *slack, pm_run *run)
{
    pm_finisher *finisher = &cut->finisher;
    pm_finisher_begin(finisher,
                      (pm_residual){problem->capacities, problem->costs, problem->noise ? cut->gaps : NULL,
                                    cut->side, cut->flow, .stride = 1});
    for (int64_t t = 0, n = cut->network->n; t * PM_TILE < n; t++) {
        if (t % 1024 == 1023 && pm_poll(run) != PM_OK) return PM_STOPPED;
        if (!(cut->doubted[t] | cut->violated[t])) continue;
        int32_t first = (int32_t)(t * PM_TILE);
        for (uint32_t left = cut->doubted[t] & pm_low_bits(n - first); left; left &= left - 1)
            if (pm_finisher_corrects(finisher, first + pm_lowest_bit(left)))
                cut->violated[t] |= left & (0 - left);
        cut->doubted[t] = 0;
        for (uint32_t left = cut->violated[t]; left; left &= left - 1)
            pm_finisher_examine(finisher, first + pm_lowest_bit(left));
    }
    int status = pm_finisher_run(finisher, budget, slack, run);
    return status;
}

typedef struct {
    double growth;   /* of the sweeps from round to round */
    double radius;   /* of a round's focus, for each of its sweeps */
    double patience; /* the share of the next round's cost that a finish may spend to avoid it */
} pace;

/* From a good start, what is left to do is mostly near at hand. */
static const pace COLD = {2, 0.25, 0.25}, WARM = {2.5, 0.08, 0.6};

/* In steps of the finish. */
static double cost_of_round(const pm_network *network, int sweeps, int64_t n_edges)
{
    return (sweeps + ROUND_COST) * (double)n_edges * (network->edges ? LIST_COST : 1) / PM_SWEEPS_PER_STEP;
}

/* A clear violation that outlasted many sweeps needs long paths. One in doubt may be mere rounding. */
static double likely_steps(const pm_cut *cut, int64_t violations, int sweeps)
{
    int64_t clear = 0;
    for (int64_t t = 0; t < pm_tile_count(cut->network); t++)
        clear += pm_count_bits(cut->violated[t] & ~cut->doubted[t]);
    return 100 * (double)violations + 28 * (double)clear * PM_MIN(sweeps, 128);
}

static int minimise(pm_cut *cut, const pm_cut_problem *problem, double *slack, pm_run *run)
{
    const pm_network *network = cut->network;
    const pace *own = problem->start ? &WARM : &COLD;
    int status, sweeps = network->n_flows ? problem->sweeps : 0;
    int64_t violations, before = INT64_MAX;
    double spent = cost_of_round(network, sweeps, network->n_flows);
    PM_TRY(pm_cut_diffuse(cut, problem->capacities, problem, sweeps, &violations, run));
    while (sweeps > 0 && sweeps < PM_MOST_SWEEPS) {
        int next = (int)(sweeps * own->growth), radius = 2 + (int)(next * own->radius);
        double price = violations ? cost_of_round(network, next, pm_cut_focus(cut, radius, run)) : 0;
        /* Where sweeps no longer thin the violations out, 16 bits are too few. */
        bool stalled = sweeps >= 64 && violations > before;
        double budget = (own->patience * price + spent / 16) * (stalled ? 2 : 1) + LEAST_BUDGET;
        if (stalled || likely_steps(cut, violations, sweeps) <= budget) {
            PM_TRY(finish(cut, problem, (int64_t)budget, slack, run));
            if (*slack < INFINITY) goto done;
            /* Sides in doubt that it corrected can be violations too. */
            price = cost_of_round(network, next, pm_cut_focus(cut, radius, run));
        }
        before = violations, sweeps = next, spent += price;
        PM_TRY(pm_cut_diffuse_again(cut, problem->capacities, sweeps, &violations, run));
    }
    status = finish(cut, problem, INT64_MAX, slack, run);
done:
    return status;
}

typedef struct {
    pm_cut *cut;
    const pm_cut_problem *problem;
} job;

static void sum_block(void *argument, int64_t first, int64_t end, pm_run *run)
{
    job *self = argument;
    self->cut->block_sums[first / PM_BLOCK] =
        PM_KERNEL(run, pm_cut_energy)(self->cut, self->problem, first, end);
}

int pm_cut_solve(pm_cut *cut, const pm_cut_problem *problem, pm_outcome *outcome, pm_run *run)
{
    pm_sum energy = {0, 0};
    double slack;
    int status;
    PM_TRY(minimise(cut, problem, &slack, run));
    if (!outcome) goto done;
    PM_TRY(pm_for_blocks(run, cut->network->n, sum_block, &(job){cut, problem}));
    for (int64_t b = 0; b * PM_BLOCK < cut->network->n; b++) {
        if (cut->block_sums[b] == INFINITY) return PM_INFEASIBLE;
        pm_sum_add(&energy, cut->block_sums[b]);
    }
    *outcome = (pm_outcome){pm_sum_value(energy), pm_sum_value(energy) - slack};
done:
    return status;
}

int pm_cut_solve_cold(pm_cut *cut, pm_capacities *capacities, const double *costs, pm_outcome *outcome,
                      double *magnitude, pm_run *run)
{
    const pm_network *network = cut->network;
    pm_cut_problem problem = {.capacities = capacities, .costs = costs, .sweeps = network->edges ? 16 : 16};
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
