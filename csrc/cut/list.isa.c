/* Diffusion of one problem on an edge list: pressures are gathered and flows scattered one by one, and
 * only the update between is a vector. */
#include "cut/rules.h"

#ifdef __GNUC__
#define PM_UNROLL _Pragma("GCC unroll 4")
#else
#define PM_UNROLL
#endif

enum { CHUNK = 256, POLL_EDGES = 1 << 20 };

/* Edge lists are not padded. */
PM_INLINE vector load_part(const int16_t *values, int64_t count)
{
    if (count >= WIDTH) return v_load(values);
    int16_t padded[WIDTH] = {0};
    memcpy(padded, values, (size_t)count * sizeof *values);
    return v_load(padded);
}

static void gather(const int32_t *edges, const int16_t *pressure, int64_t count, int16_t *restrict drop)
{
    int32_t wide[CHUNK];
    PM_UNROLL
    for (int64_t e = 0; e < count; e++) wide[e] = pressure[edges[2 * e]] - pressure[edges[2 * e + 1]];
    for (int64_t e = 0; e < count; e++) drop[e] = (int16_t)PM_CLIP(wide[e], -32767, 32767);
}

/* Sums wrap around at a node with very many edges, which only spoils a guess. */
static void scatter(const int32_t *edges, const int16_t *flow, int64_t count, uint32_t *restrict inflow)
{
    PM_UNROLL
    for (int64_t e = 0; e < count; e++) {
        int32_t from = edges[2 * e], to = edges[2 * e + 1];
        inflow[from] -= (uint32_t)flow[e], inflow[to] += (uint32_t)flow[e];
    }
}

/* Writes the slopes plus the inflow, and clears the inflow. */
static void take_excess(const int16_t *slope, uint32_t *restrict inflow, int64_t count,
                        int16_t *restrict excess)
{
    for (int64_t t = 0; t < count; t++) {
        int32_t sum = (int32_t)(inflow[t] + (uint32_t)slope[t]);
        excess[t] = (int16_t)PM_CLIP(sum, -32767, 32767), inflow[t] = 0;
    }
}

/* Sets the sides from the inflow, as doubts_of would. */
static void guess_sides(pm_cut *cut)
{
    const pm_network *network = cut->network;
    memset(cut->doubted, 0, (size_t)pm_tile_count(network) * sizeof *cut->doubted);
    for (int32_t i = 0; i < network->n; i++) {
        int32_t slope = cut->slope[i], sum = (int32_t)(cut->inflow[i] + (uint32_t)slope),
                degree = pm_degree(network, i);
        bool sure = (degree < PM_FLOW_LIMIT) & (((sum > degree) & (slope > -PM_FLOW_LIMIT)) |
                                                ((sum < -degree) & (slope < PM_FLOW_LIMIT)));
        cut->side[i] = sum < 0 ? -1 : 0, cut->doubted[i / PM_TILE] |= (uint32_t)!sure << i % PM_TILE;
    }
}

static int64_t find_violations(pm_cut *cut, const pm_capacities *capacities)
{
    const pm_network *network = cut->network;
    int64_t count = 0;
    memset(cut->violated, 0, (size_t)pm_tile_count(network) * sizeof *cut->violated);
    for (int64_t e = 0; e < network->n_flows; e++) {
        uint32_t from = (uint32_t)network->edges[2 * e], to = (uint32_t)network->edges[2 * e + 1];
        uint32_t found = violations_of(cut->side[from] & 1, cut->side[to] & 1,
                                       pm_is_saturated(cut->flow[e], capacities->ahead[e]),
                                       pm_is_saturated(-cut->flow[e], capacities->back[e]));
        count += found, cut->violated[to / PM_TILE] |= found << to % PM_TILE;
    }
    return count;
}

int PM_ISA(pm_sweep_list)(pm_cut *cut, const pm_capacities *capacities, int sweeps, int64_t *violations,
                          pm_run *run)
{
    const pm_network *network = cut->network;
    int16_t *pressure = cut->side, *flow = cut->flow, excess[CHUNK], drop[CHUNK] = {0};
    int64_t n = pm_round_up(network->n, PM_TILE), n_edges = network->n_flows, unpolled = 0;
    memset(pressure, 0, (size_t)n * sizeof *pressure);
    memset(cut->inflow, 0, (size_t)n * sizeof *cut->inflow);
    scatter(network->edges, flow, n_edges, cut->inflow);
    for (int left = sweeps; left > 0; left--) {
        vector retained = v_all(retention(left)), share = v_all(gain_share(retention(left)));
        for (int64_t first = 0; first < n; first += CHUNK) {
            int64_t count = PM_MIN(CHUNK, n - first);
            take_excess(cut->slope + first, cut->inflow + first, count, excess);
            for (int64_t t = 0; t < count; t += WIDTH)
                v_store(pressure + first + t,
                        next_pressure(v_load(pressure + first + t), retained, v_load(excess + t)));
        }
        for (int64_t first = 0; first < n_edges; first += CHUNK) {
            int64_t count = PM_MIN(CHUNK, n_edges - first);
            const int32_t *edges = network->edges + 2 * first;
            int16_t moved[CHUNK];
            gather(edges, pressure, count, drop);
            for (int64_t t = 0, e = first; t < count; t += WIDTH, e += WIDTH) {
                vector gain = v_scale(load_part(network->gain + e, count - t), share);
                vector lowest = v_sub(v_all(0), load_part(capacities->back + e, count - t));
                v_store(moved + t, next_flow(load_part(flow + e, count - t), v_load(drop + t), v_all(0), gain,
                                             lowest, load_part(capacities->ahead + e, count - t)));
            }
            memcpy(flow + first, moved, (size_t)count * sizeof *flow);
            scatter(edges, moved, count, cut->inflow);
        }
        if ((unpolled += n_edges + n) > POLL_EDGES && (unpolled = 0, pm_poll(run) != PM_OK))
            return PM_STOPPED;
    }
    guess_sides(cut);
    *violations = find_violations(cut, capacities);
    return PM_OK;
}
