/* Draws of a graph or a small grid, with one draw in each vector lane. Lanes never meet, so a draw does
 * not depend on how many there are. Every array holds LANES values for each node or edge. */
#include "binary/plan.h"
#include "cut/rules.h"

enum { LANES = PM_MAX((int)WIDTH, (int)PM_LANES), CHUNK = 256, POLL_EDGES = 1 << 18 };

/* A node, and the lanes in which the finish must look at it. */
typedef struct {
    int32_t node;
    uint32_t doubted, violated;
} suspect;

typedef struct {
    pm_arena arena;
    const pm_binary_plan_data *plan;
    float *gaps, *runs; /* the noise, and a run of it for one lane after another */
    int16_t *slope, *side, *rounded_excess, *flow;
    uint32_t *sides; /* n: a bit for each lane */
    suspect *suspects;
    int32_t n_suspects;
    double shared_noise[LANES];
    uint32_t *ones;
    int64_t n_counted;
    pm_finisher finisher;
} batch;

/* An odd number of cache lines, so that the lanes' runs do not share cache sets. */
static int64_t run_spacing(int32_t n) { return pm_round_up(PM_MIN(n, PM_NOISE_RUN), 32) + 16; }

static int open_batch(batch *self, const pm_binary_plan_data *plan)
{
    const pm_network *network = &plan->lanes.network;
    int64_t cells = (int64_t)network->n * LANES;
    pm_arena *arena = &self->arena;
    self->plan = plan;
    self->gaps = PM_NEW(arena, float, cells);
    self->runs = PM_NEW(arena, float, LANES *run_spacing(network->n));
    self->slope = PM_NEW(arena, int16_t, cells);
    self->side = PM_NEW(arena, int16_t, cells);
    self->rounded_excess = PM_NEW(arena, int16_t, cells);
    self->flow = PM_NEW(arena, int16_t, network->n_flows *LANES);
    self->sides = PM_NEW(arena, uint32_t, network->n);
    self->suspects = PM_NEW(arena, suspect, network->n);
    self->ones = PM_NEW(arena, uint32_t, network->n);
    pm_finisher_init(&self->finisher, network, arena);
    return pm_arena_status(arena);
}

/* Lanes beyond `n_lanes` keep whatever noise they had. */
static int load(batch *self, pm_binary_noise noise, int n_lanes, bool valued, pm_run *run)
{
    const pm_lanes *lanes = &self->plan->lanes;
    int32_t n = lanes->network.n;
    int64_t first_draw = noise.draw, spacing = run_spacing(n);
    float scale = (float)(1 / lanes->capacities.unit);
    memset(self->shared_noise, 0, sizeof self->shared_noise);
    for (int64_t first = 0; first < n; first += PM_NOISE_RUN) {
        int64_t count = PM_MIN(PM_NOISE_RUN, n - first);
        for (int l = 0; l < n_lanes; l++) {
            noise.draw = first_draw + l;
            PM_ISA(pm_noise_gaps)(&noise, first, count, self->runs + l * spacing,
                                  valued ? &self->shared_noise[l] : NULL);
        }
        for (int64_t t = 0; t < count; t++) {
            float *restrict gaps = self->gaps + LANES * (int64_t)lanes->place[first + t];
            for (int l = 0; l < LANES; l++) gaps[l] = self->runs[l * spacing + t];
        }
        if (first && pm_poll(run) != PM_OK) return PM_STOPPED;
    }
    for (int64_t i = 0; i < n; i++) {
        const float *restrict gaps = self->gaps + LANES * i, plain = pm_slope(lanes->costs, i);
        int16_t *restrict slope = self->slope + LANES * i;
        PM_LANE_LOOP
        for (int l = 0; l < LANES; l++) slope[l] = rounded((plain - gaps[l]) * scale);
    }
    return PM_OK;
}

PM_INLINE void carry(int16_t *flow, vector amount, int16_t *from, int16_t *to)
{
    v_store(flow, amount);
    v_store(from, v_sub_saturating(v_load(from), amount));
    v_store(to, v_add_saturating(v_load(to), amount));
}

static int diffuse(batch *self, int sweeps, pm_run *run)
{
    const pm_lanes *lanes = &self->plan->lanes;
    const pm_lane_edge *edges = lanes->edges;
    const int16_t *slope = self->slope;
    int16_t *pressure = self->side, *excess = self->rounded_excess, *flow = self->flow;
    int64_t cells = (int64_t)lanes->network.n * LANES, n_edges = lanes->network.n_flows, unpolled = 0;
    memset(pressure, 0, (size_t)cells * sizeof *pressure);
    memcpy(excess, slope, (size_t)cells * sizeof *excess);
    for (int64_t e = 0; e < n_edges; e++)
        for (int64_t l = 0; l < LANES; l += WIDTH)
            carry(flow + e * LANES + l, v_all(lanes->start[e]), excess + edges[e].from * (int64_t)LANES + l,
                  excess + edges[e].to * (int64_t)LANES + l);
    for (int left = sweeps; left > 0; left--) {
        vector retained = v_all(retention(left)), share = v_all(gain_share(retention(left)));
        for (int64_t k = 0; k < cells; k += WIDTH) {
            v_store(pressure + k,
                    next_pressure(v_load(pressure + k), retained, v_scale(v_load(excess + k), share)));
            v_store(excess + k, v_load(slope + k));
        }
        for (int64_t e = 0; e < n_edges; e++) {
            int64_t from = edges[e].from * (int64_t)LANES, to = edges[e].to * (int64_t)LANES, at = e * LANES;
            vector gain = v_pairs(edges[e].gain), lowest = v_pairs(edges[e].lowest),
                   highest = v_pairs(edges[e].highest);
            for (int64_t l = 0; l < LANES; l += WIDTH)
                carry(flow + at + l,
                      next_flow(v_load(flow + at + l), v_load(pressure + from + l), v_load(pressure + to + l),
                                gain, lowest, highest),
                      excess + from + l, excess + to + l);
        }
        if ((unpolled += n_edges + cells / LANES) > POLL_EDGES && (unpolled = 0, pm_poll(run) != PM_OK))
            return PM_STOPPED;
    }
    return PM_OK;
}

/* Without a branch, which would be a guess at every arc. */
PM_INLINE vector v_negated_if(vector values, bool negate)
{
    static const uint32_t factors[2] = {0x00010001u, 0xffffffffu};
    return v_times(values, v_pairs(factors[negate]));
}

/* Guesses the sides and lists the suspects. */
static void judge(batch *self)
{
    const pm_lanes *lanes = &self->plan->lanes;
    const pm_network *network = &lanes->network;
    self->n_suspects = 0;
    for (int32_t i = 0; i < network->n; i++) {
        const pm_arc *first = network->arcs + network->arc_start[i],
                     *end = network->arcs + network->arc_start[i + 1];
        uint32_t sides = 0, doubted = 0;
        for (int64_t l = 0, at = i * (int64_t)LANES; l < LANES; l += WIDTH, at += WIDTH) {
            tally excess = tally_of(v_load(self->slope + at));
            for (const pm_arc *arc = first; arc < end; arc++)
                tally_in(&excess,
                         v_negated_if(v_load(self->flow + arc->edge * (int64_t)LANES + l), arc->outgoing));
            v_store(self->side + at, side_of(excess));
            sides |= v_signs(excess.sum) << l, doubted |= doubts_of(excess, end - first) << l;
        }
        self->sides[i] = sides, self->suspects[i] = (suspect){i, doubted, 0};
    }
    for (int64_t e = 0; e < network->n_flows; e++) {
        const pm_lane_edge *edge = &lanes->edges[e];
        uint32_t full_ahead = 0, full_back = 0;
        for (int64_t l = 0; l < LANES; l += WIDTH) {
            vector flow = v_load(self->flow + e * LANES + l);
            full_ahead |= saturated(flow, v_pairs(edge->highest)) << l;
            full_back |= saturated(v_sub(v_all(0), flow), v_sub(v_all(0), v_pairs(edge->lowest))) << l;
        }
        self->suspects[edge->to].violated |=
            violations_of(self->sides[edge->from], self->sides[edge->to], full_ahead, full_back);
    }
    for (int32_t i = 0; i < network->n; i++) {
        suspect next = self->suspects[self->n_suspects] = self->suspects[i];
        self->n_suspects += (next.doubted | next.violated) != 0;
    }
}

static int finish(batch *self, int lane, int64_t budget, pm_run *run)
{
    const pm_lanes *lanes = &self->plan->lanes;
    pm_finisher *finisher = &self->finisher;
    pm_finisher_begin(finisher, (pm_residual){&lanes->capacities, lanes->costs, self->gaps + lane,
                                              self->side + lane, self->flow + lane, .stride = LANES});
    suspect *first = self->suspects, *end = first + self->n_suspects;
    for (suspect *next = first; next < end; next++)
        if (next->doubted >> lane & 1)
            next->violated |= (uint32_t)pm_finisher_corrects(finisher, next->node) << lane;
    for (suspect *next = first; next < end; next++)
        if (next->violated >> lane & 1) pm_finisher_examine(finisher, next->node);
    return pm_finisher_run(finisher, budget, run);
}

/* What each lane's sides cost, but for the shared noise. Summing by chunks keeps the digits. */
static void find_energies(const batch *self, double energies[LANES])
{
    const pm_lanes *lanes = &self->plan->lanes;
    const pm_capacities *capacities = &lanes->capacities;
    int64_t n = lanes->network.n, n_edges = lanes->network.n_flows;
    memset(energies, 0, LANES * sizeof *energies);
    for (int64_t first = 0; first < PM_MAX(n, n_edges); first += CHUNK) {
        double sums[LANES] = {0};
        for (int64_t i = first; i < PM_MIN(first + CHUNK, n); i++) {
            const int16_t *side = self->side + LANES * i;
            const float *gaps = self->gaps + LANES * i;
            double cost0 = lanes->costs[2 * i], cost1 = lanes->costs[2 * i + 1];
            PM_LANE_LOOP
            for (int l = 0; l < LANES; l++) sums[l] += side[l] ? cost1 - gaps[l] : cost0;
        }
        for (int64_t e = first; e < PM_MIN(first + CHUNK, n_edges); e++) {
            const int16_t *from = self->side + lanes->edges[e].from * (int64_t)LANES,
                          *to = self->side + lanes->edges[e].to * (int64_t)LANES;
            double forward = capacities->forward[e], backward = capacities->backward[e];
            if (capacities->forward == capacities->backward) {
                PM_LANE_LOOP
                for (int l = 0; l < LANES; l++) sums[l] += masked(forward, from[l] ^ to[l]);
            } else {
                PM_LANE_LOOP
                for (int l = 0; l < LANES; l++)
                    sums[l] += masked(to[l] ? forward : backward, from[l] ^ to[l]);
            }
        }
        for (int l = 0; l < LANES; l++) energies[l] += sums[l];
    }
}

/* Doubles the sweeps until the finish is cheap enough that some more would not pay. */
int PM_ISA(pm_lanes_pilot)(pm_binary_plan_data *plan, pm_run *run)
{
    pm_lanes *lanes = &plan->lanes;
    int n_noisy = (int)PM_CLIP(16384 / lanes->network.n, 1, PM_LANES), status;
    double steps_per_sweep = (double)(lanes->network.n_flows + 1) * n_noisy / PM_SWEEPS_PER_STEP;
    batch self = {.plan = NULL};
    PM_TRY(open_batch(&self, plan));
    PM_TRY(load(&self, pm_noise_of_draw(plan, PM_PILOT_NOISE, 0), n_noisy, false, run));
    for (lanes->sweeps = 16; lanes->sweeps < PM_MOST_SWEEPS / 8; lanes->sweeps *= 2) {
        PM_TRY(diffuse(&self, lanes->sweeps, run));
        judge(&self);
        double cost = lanes->sweeps * steps_per_sweep, left = 3 * cost;
        for (int l = 0; l < n_noisy && left >= 0; l++) {
            PM_TRY(finish(&self, l, (int64_t)left, run));
            left -= (double)self.finisher.work;
        }
        if (left < 0) continue;
        /* The finish falls as a high power of the sweeps, and the sum is least where it costs half of them.
         */
        lanes->sweeps = (int)(lanes->sweeps * PM_MAX(sqrt(sqrt(2 * (3 - left / cost))), 0.5));
        break;
    }
done:
    pm_arena_free(&self.arena);
    return status;
}

typedef struct {
    const pm_binary_plan_data *plan;
    const pm_draws *draws;
    batch *batches;
} job;

static int draw_batch(void *argument, int64_t index, pm_run *run)
{
    const job *all = argument;
    const pm_binary_plan_data *plan = all->plan;
    const pm_draws *draws = all->draws;
    batch *self = &all->batches[run->thread];
    int64_t first = index * LANES, n = plan->network.n;
    int n_lanes = (int)PM_MIN(LANES, draws->count - first), status = PM_OK;
    if (!self->plan) PM_TRY(open_batch(self, plan));
    bool valued = draws->values || draws->upper_values;
    double slacks[LANES], energies[LANES];
    PM_TRY(load(self, pm_noise_of_draw(plan, draws->noise, draws->first + first), n_lanes, valued, run));
    PM_TRY(diffuse(self, plan->lanes.sweeps, run));
    judge(self);
    for (int l = 0; l < n_lanes; l++) {
        PM_TRY(finish(self, l, INT64_MAX, run));
        slacks[l] = pm_finisher_end(&self->finisher);
        for (int64_t i = 0; draws->labels && i < n; i++)
            draws->labels[(first + l) * n + i] = -self->side[plan->lanes.place[i] * (int64_t)LANES + l];
    }
    if (valued) find_energies(self, energies);
    for (int l = 0; valued && l < n_lanes; l++) {
        if (energies[l] == INFINITY) return PM_INFEASIBLE;
        pm_record_outcome(draws, first + l, (pm_outcome){energies[l], energies[l] - slacks[l]},
                          plan->terms.constant - self->shared_noise[l]);
    }
    int16_t used[LANES];
    for (int l = 0; l < LANES; l++) used[l] = l < n_lanes;
    for (int64_t i = 0; draws->wins && i < n; i++) {
        int16_t ones = 0;
        PM_LANE_LOOP
        for (int l = 0; l < LANES; l++) ones = (int16_t)(ones + (self->side[i * LANES + l] & used[l]));
        self->ones[i] += (uint32_t)ones;
    }
    self->n_counted += n_lanes;
    pm_advance(run, n_lanes);
done:
    return status;
}

int PM_ISA(pm_lanes_draw)(const pm_binary_plan_data *plan, const pm_draws *draws, pm_run *run)
{
    pm_arena arena = {0};
    int64_t n_batches = pm_ceil_div(draws->count, LANES), n = plan->network.n;
    int n_workers = pm_team_size(run, PM_MIN(n_batches, draws->count * n / PM_BLOCK));
    job all = {plan, draws, PM_NEW(&arena, batch, n_workers)};
    if (!all.batches) return PM_NO_MEMORY;
    int status = pm_parallel_on(run, n_workers, n_batches, draw_batch, &all);
    for (batch *own = all.batches; own < all.batches + n_workers; own++) {
        for (int64_t i = 0; draws->wins && own->n_counted && i < n; i++) {
            double ones = own->ones[plan->lanes.place[i]];
            draws->wins[2 * i] += (double)own->n_counted - ones, draws->wins[2 * i + 1] += ones;
        }
        pm_arena_free(&own->arena);
    }
    pm_arena_free(&arena);
    return status;
}
