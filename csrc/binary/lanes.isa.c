/* Draws of a graph or a small grid, with one draw in each vector lane. Lanes never meet, so a draw does
 * not depend on how many there are. Every array holds LANES values for each node or edge. */
#include "binary/plan.h"
#include "cut/rules.h"

enum { LANES = PM_MAX((int)WIDTH, (int)PM_LANES), CHUNK = 256, POLL_EDGES = 1 << 18 };

typedef struct {
    pm_arena arena;
    const pm_binary_plan_data *plan;
    float *noise; /* two labels for each lane */
    int16_t *slope, *side, *rounded_excess, *flow;
    double *excess;
    int32_t *violated; /* the edges with a violation in some lane */
    int64_t n_violated;
    double bounds[LANES];
    uint32_t *ones;
    int64_t n_counted;
    pm_finisher finisher;
} batch;

static int open_batch(batch *self, const pm_binary_plan_data *plan)
{
    const pm_network *network = &plan->lanes.network;
    int64_t cells = (int64_t)network->n * LANES;
    pm_arena *arena = &self->arena;
    self->plan = plan;
    self->noise = PM_NEW(arena, float, 2 * cells);
    self->slope = PM_NEW(arena, int16_t, cells);
    self->side = PM_NEW(arena, int16_t, cells);
    self->rounded_excess = PM_NEW(arena, int16_t, cells);
    self->flow = PM_NEW(arena, int16_t, network->n_flows *LANES);
    self->excess = PM_NEW(arena, double, cells);
    self->violated = PM_NEW(arena, int32_t, network->n_flows);
    self->ones = PM_NEW(arena, uint32_t, network->n);
    pm_finisher_init(&self->finisher, network, arena);
    return pm_arena_status(arena);
}

static int load(batch *self, const pm_noise *noise, int64_t first_draw, int n_lanes, pm_run *run)
{
    const pm_lanes *lanes = &self->plan->lanes;
    const pm_model *model = self->plan->base.model;
    float values[LANES][2 * CHUNK], scale = (float)(1 / lanes->capacities.unit);
    for (int64_t first = 0; first < model->n; first += CHUNK) {
        int64_t count = PM_MIN(CHUNK, model->n - first);
        for (int l = 0; l < LANES; l++)
            if (l < n_lanes)
                PM_ISA(pm_noise_fill)(noise, model, first_draw + l, first, count, values[l]);
            else
                memset(values[l], 0, (size_t)count * 2 * sizeof(float));
        for (int64_t t = 0; t < count; t++) {
            float *pairs = self->noise + 2 * LANES * (int64_t)lanes->place[first + t];
            for (int l = 0; l < LANES; l++) memcpy(pairs + 2 * l, values[l] + 2 * t, 2 * sizeof(float));
        }
        if (first % PM_BLOCK == PM_BLOCK - CHUNK && pm_poll(run) != PM_OK) return PM_STOPPED;
    }
    for (int64_t i = 0; i < model->n; i++) {
        int16_t plain = rounded((float)(lanes->costs[2 * i + 1] - lanes->costs[2 * i]) * scale);
        const float *restrict pairs = self->noise + 2 * LANES * i;
        int16_t *restrict slope = self->slope + LANES * i;
        PM_LANE_LOOP
        for (int l = 0; l < LANES; l++) slope[l] = noisy_slope(plain, pairs + 2 * l, scale);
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
            v_store(pressure + k, next_pressure(v_load(pressure + k), retained, v_load(excess + k)));
            v_store(excess + k, v_load(slope + k));
        }
        for (int64_t e = 0; e < n_edges; e++) {
            int64_t from = edges[e].from * (int64_t)LANES, to = edges[e].to * (int64_t)LANES, at = e * LANES;
            vector gain = v_scale(v_pairs(edges[e].gain), share), lowest = v_pairs(edges[e].lowest),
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

PM_INLINE void carry_exactly(const int16_t *flow, double unit, double ahead, double back,
                             double *restrict from, double *restrict to)
{
    PM_LANE_LOOP
    for (int l = 0; l < LANES; l++) {
        double real = pm_real_flow(flow[l], unit, ahead, back);
        from[l] -= real, to[l] += real;
    }
}

static void certify(batch *self)
{
    const pm_lanes *lanes = &self->plan->lanes;
    const pm_capacities *capacities = &lanes->capacities;
    int64_t n = lanes->network.n, n_edges = lanes->network.n_flows;
    memset(self->excess, 0, (size_t)n * LANES * sizeof(double));
    for (int64_t e = 0; e < n_edges; e++)
        carry_exactly(self->flow + e * LANES, capacities->unit, capacities->forward[e],
                      capacities->backward[e], self->excess + lanes->edges[e].from * (int64_t)LANES,
                      self->excess + lanes->edges[e].to * (int64_t)LANES);
    memset(self->bounds, 0, sizeof self->bounds);
    for (int64_t first = 0; first < n; first += CHUNK) {
        double sums[LANES] = {0};
        for (int64_t i = first; i < PM_MIN(first + CHUNK, n); i++) {
            const float *pairs = self->noise + 2 * LANES * i;
            double *restrict excess = self->excess + LANES * i, cost0 = lanes->costs[2 * i],
                             cost1 = lanes->costs[2 * i + 1];
            PM_LANE_LOOP
            for (int l = 0; l < LANES; l++)
                sums[l] += settle(cost0 - pairs[2 * l], cost1 - pairs[2 * l + 1], excess[l], &excess[l]);
        }
        for (int l = 0; l < LANES; l++) self->bounds[l] += sums[l];
    }
    set_sides(self->excess, n * LANES, self->side);
    self->n_violated = 0;
    for (int64_t e = 0; e < n_edges; e++) {
        const int16_t *from = self->side + lanes->edges[e].from * (int64_t)LANES,
                      *to = self->side + lanes->edges[e].to * (int64_t)LANES;
        const int16_t *flow = self->flow + e * LANES, ahead = capacities->ahead[e],
                      back = capacities->back[e];
        int16_t any = 0;
        PM_LANE_LOOP
        for (int l = 0; l < LANES; l++) any |= violation(from[l], to[l], flow[l], ahead, back);
        self->violated[self->n_violated] = (int32_t)e;
        self->n_violated += any != 0;
    }
}

static int finish(batch *self, int lane, int64_t budget, pm_outcome *outcome, pm_run *run)
{
    const pm_lanes *lanes = &self->plan->lanes;
    int16_t *side = self->side + lane, *flow = self->flow + lane;
    if ((outcome->bound = self->bounds[lane]) == INFINITY) return PM_INFEASIBLE;
    pm_finisher_begin(&self->finisher,
                      (pm_residual){&lanes->capacities, self->excess + lane, side, flow, .stride = LANES});
    for (int64_t k = 0; k < self->n_violated; k++) {
        int64_t e = self->violated[k], from = lanes->edges[e].from, to = lanes->edges[e].to;
        if (violation(side[from * LANES], side[to * LANES], flow[e * LANES], lanes->capacities.ahead[e],
                      lanes->capacities.back[e]))
            pm_finisher_seed(&self->finisher, (int32_t)(side[from * LANES] ? from : to));
    }
    return pm_finisher_run(&self->finisher, budget, outcome, run);
}

int PM_ISA(pm_lanes_pilot)(pm_binary_plan_data *plan, pm_run *run)
{
    pm_lanes *lanes = &plan->lanes;
    int64_t n_edges = lanes->network.n_flows;

    int n_noisy = (int)PM_CLIP(8192 / lanes->network.n, 1, PM_LANES), status;
    batch self = {.plan = NULL};
    PM_TRY(open_batch(&self, plan));
    PM_TRY(load(&self, &PM_PILOT_NOISE, 0, n_noisy, run));
    /* A large graph gets few draws to pay for its pilot, so that takes longer strides. */
    for (lanes->sweeps = n_noisy > 1 ? 8 : 20;;
         lanes->sweeps += n_noisy > 1 ? lanes->sweeps / 2 : 3 * lanes->sweeps / 2) {
        PM_TRY(diffuse(&self, lanes->sweeps, run));

        if (lanes->sweeps >= PM_MOST_SWEEPS / 16) break;
        certify(&self);
        int64_t budget = lanes->sweeps * n_edges * n_noisy / PM_SWEEPS_PER_STEP;
        for (int l = 0; l < n_noisy && budget >= 0; l++) {
            pm_outcome outcome;
            PM_TRY(finish(&self, l, budget, &outcome, run));
            budget -= self.finisher.work;
        }
        if (budget >= 0) break;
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
    PM_TRY(load(self, &draws->noise, draws->first + first, n_lanes, run));
    PM_TRY(diffuse(self, plan->lanes.sweeps, run));
    certify(self);
    for (int l = 0; l < n_lanes; l++) {
        pm_outcome outcome;
        PM_TRY(finish(self, l, INT64_MAX, &outcome, run));
        pm_record_outcome(draws, first + l, outcome, plan->terms.constant);
        for (int64_t i = 0; draws->labels && i < n; i++)
            draws->labels[(first + l) * n + i] = -self->side[plan->lanes.place[i] * (int64_t)LANES + l];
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
