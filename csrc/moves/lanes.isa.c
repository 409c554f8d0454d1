/* Diffusion on an edge list, with one target in each lane. */
#include "cut/rules.h"
#include "moves/search.h"

enum { STRIDE = PM_MAX((int)WIDTH, (int)PM_TARGET_LANES), FIRST_SWEEPS = 16 };

static void sweep(const pm_network *network, pm_move_lanes lanes, int sweeps_left)
{
    int16_t kept = retention(sweeps_left);
    vector retained = v_all(kept), share = v_all(gain_share(kept));
    for (int64_t k = 0, end = (int64_t)network->n * STRIDE; k < end; k += WIDTH) {
        v_store(lanes.pressure + k,
                next_pressure(v_load(lanes.pressure + k), retained, v_load(lanes.excess + k)));
        v_store(lanes.excess + k, v_load(lanes.slope + k));
    }
    const int32_t *edges = network->edges;
    const int16_t *gains = network->gain;
    for (int64_t e = 0, n_edges = network->n_flows; e < n_edges; e++) {
        vector gain = v_scale(v_all(gains[e]), share);
        for (int l = 0; l < STRIDE; l += WIDTH) {
            int64_t from = (int64_t)edges[2 * e] * STRIDE + l, to = (int64_t)edges[2 * e + 1] * STRIDE + l;
            vector limit = v_load(lanes.limit + e * STRIDE + l);
            vector flow = next_flow(v_load(lanes.flow + e * STRIDE + l), v_load(lanes.pressure + from),
                                    v_load(lanes.pressure + to), gain, v_sub(v_all(0), limit), limit);
            v_store(lanes.flow + e * STRIDE + l, flow);
            v_store(lanes.excess + from, v_sub_saturating(v_load(lanes.excess + from), flow));
            v_store(lanes.excess + to, v_add_saturating(v_load(lanes.excess + to), flow));
        }
    }
}

static int64_t count_violations(const pm_network *network, const pm_move_lanes *lanes)
{
    int64_t total = 0;
    for (int64_t e = 0; e < network->n_flows; e++)
        for (int l = 0; l < lanes->count; l += WIDTH) {
            const int16_t *from = lanes->excess + (int64_t)network->edges[2 * e] * STRIDE + l;
            const int16_t *to = lanes->excess + (int64_t)network->edges[2 * e + 1] * STRIDE + l;
            vector flow = v_load(lanes->flow + e * STRIDE + l), limit = v_load(lanes->limit + e * STRIDE + l);
            uint32_t found = violations_of(v_signs(v_load(from)), v_signs(v_load(to)), saturated(flow, limit),
                                           saturated(v_sub(v_all(0), flow), limit));
            total += pm_count_bits(found & pm_low_bits(lanes->count - l));
        }
    return total;
}

static void copy_flows(pm_move_search *self, bool to_lanes)
{
    const pm_move_lanes *lanes = &self->lanes;
    int64_t n_edges = self->setup->network.n_flows;
    for (int64_t first = 0; first < n_edges; first += 256)
        for (int32_t l = 0; l < lanes->count; l++) {
            int16_t *stored = self->flows + lanes->targets[l] * n_edges, *lane = lanes->flow + l;
            int64_t end = PM_MIN(first + 256, n_edges);
            for (int64_t e = first; to_lanes && e < end; e++) lane[e * STRIDE] = stored[e];
            for (int64_t e = first; !to_lanes && e < end; e++) stored[e] = lane[e * STRIDE];
        }
}

int PM_ISA(pm_move_diffuse_lanes)(pm_move_search *self, int64_t patience, pm_run *run)
{
    const pm_network *network = &self->setup->network;
    pm_move_lanes *lanes = &self->lanes;
    int64_t node_items = (int64_t)network->n * STRIDE, edge_items = network->n_flows * STRIDE;
    int status;
    if (lanes->stride != STRIDE) {
        int16_t *room = PM_NEW(self->cut.finisher.arena, int16_t, (3 * node_items + 2 * edge_items));
        if (!room) return PM_NO_MEMORY;
        lanes->slope = room, lanes->pressure = room + node_items, lanes->excess = room + 2 * node_items;
        lanes->limit = room + 3 * node_items, lanes->flow = lanes->limit + edge_items, lanes->stride = STRIDE;
    }
    PM_TRY(pm_move_round(self, lanes, run));
    copy_flows(self, true);
    memset(lanes->excess, 0, (size_t)node_items * sizeof *lanes->excess);
    for (int64_t sweeps = FIRST_SWEEPS, before = INT64_MAX; sweeps <= PM_MOST_SWEEPS; sweeps *= 3) {
        memset(lanes->pressure, 0, (size_t)node_items * sizeof *lanes->pressure);
        for (int left = (int)sweeps; left > 0; left--) {
            if (network->n_flows > 256) PM_TRY(pm_poll(run));
            sweep(network, *lanes, left);
        }
        int64_t violations = count_violations(network, lanes);
        if (violations * patience <= sweeps * network->n_flows || violations >= before) break;
        before = violations;
    }
    copy_flows(self, false);
done:
    return status;
}
