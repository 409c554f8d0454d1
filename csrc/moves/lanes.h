/* Visits on an edge list, with one target in each lane. Included once for each number of LANES. */
#define PM_MOST_WIDTH LANES
#include "cut/rules.h"
#include "cut/wavefront.h"
#include "moves/search.h"

enum { CHUNK = PM_LANE_CHUNK, FIRST_SWEEPS = 12 };
_Static_assert(WIDTH <= LANES, "a vector must fit the lanes");

/* Splits the edges that end in a chunk, and adds their slopes to both ends. */
PM_INLINE void split_edges(pm_move_search *self, int64_t chunk, bool any_pair, float *restrict slopes)
{
    const pm_move_setup *setup = self->setup;
    const pm_move_lanes *lanes = &self->lanes;
    int64_t n_labels = setup->model->n_labels;
    const float *as_first = lanes->values, *as_second = as_first + n_labels * LANES;
    const float *restrict both = as_second + n_labels * LANES;
    const int32_t *edges = setup->network.edges, *labels = self->labels;
    for (int64_t e = setup->chunk_edges[chunk]; e < setup->chunk_edges[chunk + 1]; e++) {
        int64_t i = edges[2 * e], j = edges[2 * e + 1], a = labels[i], b = labels[j];
        float weight = setup->weights[e], most = setup->most[e], now = pm_move_value(setup, a, b);
        float share = (a == b) | any_pair ? 0.5f : 0, tails[LANES], heads[LANES];
        int32_t limits[LANES];
        PM_LANE_LOOP
        for (int l = 0; l < LANES; l++) {
            float tail = weight * (as_first[b * LANES + l] - now),
                  head = weight * (as_second[a * LANES + l] - now);
            float half = (tail + head - weight * (both[l] - now)) * share;
            half = PM_MAX(half, 0);
            tails[l] = tail - half, heads[l] = head - half, limits[l] = (int32_t)PM_MIN(half, most);
        }
        int16_t *restrict limit = lanes->limit + e * LANES;
        PM_LANE_LOOP
        for (int l = 0; l < LANES; l++) limit[l] = (int16_t)limits[l];
        PM_LANE_LOOP
        for (int l = 0; l < LANES; l++) slopes[i * LANES + l] += tails[l];
        PM_LANE_LOOP
        for (int l = 0; l < LANES; l++) slopes[j * LANES + l] += heads[l];
    }
}

/* Sets `values`, and the targets of all lanes: the spare ones repeat the first. */
static void tabulate(const pm_move_setup *setup, const pm_move_lanes *lanes, int32_t targets[LANES])
{
    int64_t n_labels = setup->model->n_labels;
    for (int l = 0; l < LANES; l++) {
        int64_t target = targets[l] = lanes->targets[l < lanes->count ? l : 0];
        for (int64_t k = 0; k < n_labels; k++) {
            lanes->values[k * LANES + l] = pm_move_value(setup, target, k);
            lanes->values[(n_labels + k) * LANES + l] = pm_move_value(setup, k, target);
        }
        lanes->values[2 * n_labels * LANES + l] = pm_move_value(setup, target, target);
    }
}

int PM_ISA(PM_JOIN(pm_move_singly, LANES))(pm_move_search *self, pm_run *run)
{
    const pm_move_setup *setup = self->setup;
    const pm_network *network = &setup->network;
    const pm_move_lanes *lanes = &self->lanes;
    int64_t n_labels = setup->model->n_labels;
    int32_t targets[LANES], *labels = self->labels;
    double scale = 1 / setup->unit;
    tabulate(setup, lanes, targets);
    for (int32_t i = 0; i < network->n; i++) {
        if (i % PM_BLOCK == PM_BLOCK - 1 && pm_poll(run) != PM_OK) return PM_STOPPED;
        const double *costs = self->unary + i * n_labels;
        int32_t own = labels[i], best = own;
        float sums[LANES] = {0}, now = 0;
        if (setup->swing[i] >= PM_OVERSIZE) continue;
        for (int64_t k = network->arc_start[i]; k < network->arc_start[i + 1]; k++) {
            pm_arc arc = network->arcs[k];
            int64_t other = labels[arc.neighbour];
            const float *values = lanes->values + (other + !arc.outgoing * n_labels) * LANES;
            float weight = setup->weights[arc.edge];
            now += weight * pm_move_value(setup, arc.outgoing ? own : other, arc.outgoing ? other : own);
            PM_LANE_LOOP
            for (int l = 0; l < LANES; l++) sums[l] += weight * values[l];
        }
        double least = now - pm_move_margin(pm_degree(network, i));
        for (int l = 0; l < lanes->count; l++) {
            double cost = (costs[targets[l]] - costs[own]) * scale + sums[l];
            best = cost < least ? targets[l] : best, least = PM_MIN(cost, least);
        }
        labels[i] = best;
    }
    return PM_OK;
}

/* As pm_move_build. */
static int build(pm_move_search *self, pm_run *run)
{
    const pm_move_setup *setup = self->setup;
    const pm_move_lanes *lanes = &self->lanes;
    int64_t n = setup->network.n, n_labels = setup->model->n_labels, count = lanes->count;
    int32_t targets[LANES];
    tabulate(setup, lanes, targets);
    float *slopes = (float *)lanes->pressure;
    double scale = 1 / setup->unit;
    for (int64_t first = 0; first < n; first += CHUNK) {
        if (first % PM_BLOCK == PM_BLOCK - CHUNK && pm_poll(run) != PM_OK) return PM_STOPPED;
        for (int64_t i = first; i < PM_MIN(first + CHUNK, n); i++) {
            const double *costs = self->unary + i * n_labels;
            double paid = costs[self->labels[i]];
            PM_LANE_LOOP
            for (int l = 0; l < LANES; l++) slopes[i * LANES + l] = INFINITY;
            for (int l = 0; l < count; l++)
                slopes[i * LANES + l] = (float)((costs[targets[l]] - paid) * scale);
        }
        split_edges(self, first / CHUNK, pm_expanding(self), slopes);
    }
    for (int64_t i = 0; i < n; i++) {
        float margin = pm_move_margin(pm_degree(&setup->network, (int32_t)i));
        int32_t label = self->labels[i], whole[LANES];
        int16_t *restrict rounded = lanes->slope + i * LANES;
        PM_LANE_LOOP
        for (int l = 0; l < LANES; l++)
            whole[l] = pm_move_slope(slopes[i * LANES + l] - margin, label == targets[l]);
        PM_LANE_LOOP
        for (int l = 0; l < LANES; l++) rounded[l] = (int16_t)whole[l];
    }
    return PM_OK;
}

/* A chunk's nodes take up their excess, and then the edges that end there move. The excess is complete
 * again once every edge of the node has moved. */
static void sweep(void *search, int sweeps_left, int64_t chunk, int64_t next, pm_run *run)
{
    (void)next, (void)run;
    const pm_move_setup *setup = ((pm_move_search *)search)->setup;
    const pm_move_lanes *lanes = &((pm_move_search *)search)->lanes;
    int16_t kept = retention(sweeps_left), *pressure = lanes->pressure, *excess = lanes->excess,
            *flows = lanes->flow;
    const int16_t *slope = lanes->slope, *limits = lanes->limit, *gains = setup->network.gain;
    const int32_t *edges = setup->network.edges;
    vector retained = v_all(kept), share = v_all(gain_share(kept)), resting[LANES / WIDTH];
    for (int l = 0; l < LANES; l += WIDTH) resting[l / WIDTH] = v_load(lanes->resting + l);
    for (int64_t k = chunk * CHUNK * LANES, end = PM_MIN((chunk + 1) * CHUNK, setup->network.n) * LANES;
         k < end; k += WIDTH) {
        v_store(pressure + k, next_pressure(v_load(pressure + k), retained, v_load(excess + k)));
        v_store(excess + k, v_load(slope + k));
    }
    for (int64_t e = setup->chunk_edges[chunk], end = setup->chunk_edges[chunk + 1]; e < end; e++) {
        vector gain = v_scale(v_all(gains[e]), share);
        int64_t from = (int64_t)edges[2 * e] * LANES, to = (int64_t)edges[2 * e + 1] * LANES;
        for (int l = 0; l < LANES; l += WIDTH) {
            vector limit = v_max(v_load(limits + e * LANES + l), resting[l / WIDTH]);
            vector flow = next_flow(
                v_load(flows + e * LANES + l), v_load(pressure + from + l), v_load(pressure + to + l),
                v_min(gain, v_sub(v_all(INT16_MAX), resting[l / WIDTH])), v_sub(v_all(0), limit), limit);
            v_store(flows + e * LANES + l, flow);
            v_store(excess + from + l, v_sub_saturating(v_load(excess + from + l), flow));
            v_store(excess + to + l, v_add_saturating(v_load(excess + to + l), flow));
        }
    }
}

static int64_t count_violations(const pm_network *network, const pm_move_lanes *lanes)
{
    const int32_t *edges = network->edges;
    int64_t total = 0;
    for (int l = 0; l < lanes->count; l += WIDTH) {
        const int16_t *excess = lanes->excess + l, *flows = lanes->flow + l, *limits = lanes->limit + l;
        uint32_t moving = v_signs(v_sub(v_load(lanes->resting + l), v_all(1)));
        for (int64_t e = 0, n_edges = network->n_flows; e < n_edges; e++) {
            uint32_t from = v_signs(v_load(excess + (int64_t)edges[2 * e] * LANES));
            uint32_t to = v_signs(v_load(excess + (int64_t)edges[2 * e + 1] * LANES));
            vector flow = v_load(flows + e * LANES), limit = v_load(limits + e * LANES);
            total += pm_count_bits(moving & violations_of(from, to, saturated(flow, limit),
                                                          saturated(v_sub(v_all(0), flow), limit)));
        }
    }
    return total;
}

int PM_ISA(PM_JOIN(pm_move_diffuse_lanes, LANES))(pm_move_search *self, int64_t patience, pm_run *run)
{
    const pm_move_setup *setup = self->setup;
    const pm_network *network = &setup->network;
    pm_move_lanes *lanes = &self->lanes;
    size_t node_bytes = (size_t)network->n * LANES * sizeof(int16_t);
    pm_wavefront wave = {sweep,
                         NULL,
                         self,
                         pm_ceil_div(network->n, CHUNK),
                         1,
                         setup->chunk_reach,
                         (3 * (int64_t)network->n + 2 * network->n_flows) * LANES * 2};
    int status;
    PM_TRY(setup->wide ? build(self, run) : pm_move_round(self, lanes, run));
    memset(lanes->excess, 0, node_bytes);
    for (int64_t sweeps = FIRST_SWEEPS, before = INT64_MAX; sweeps <= PM_MOST_SWEEPS; sweeps *= 3) {
        memset(lanes->pressure, 0, node_bytes);
        PM_TRY(pm_wavefront_run(&wave, (int)sweeps, run));
        int64_t violations = count_violations(network, lanes);
        if (violations * patience <= sweeps * network->n_flows || violations >= before) break;
        before = violations;
    }
done:
    return status;
}
