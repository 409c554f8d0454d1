/* Lays a problem out for lanes of draws. */
#include "binary/plan.h"

/* Edges are taken from SPREAD places in turn, since an edge must wait for the last one at its nodes. */
enum { SPREAD = 16, RUN = 8 };

static uint32_t twice(int value) { return (uint16_t)value * 0x10001u; }

/* Numbers the nodes breadth first, and lists each edge when its first end is reached. */
static int64_t list_edges(const pm_binary_plan_data *plan, int32_t *place, int32_t *order, pm_arc_view *arcs,
                          int32_t *tails)
{
    const pm_network *network = &plan->network;
    int64_t n_edges = 0;
    memset(place, -1, (size_t)network->n * sizeof *place);
    for (int32_t next = 0, placed = 0, root = 0; next < network->n; next++) {
        if (next == placed) {
            while (place[root] >= 0) root++;
            order[place[root] = placed++] = root;
        }
        for (int32_t i = order[next], rank = 0, degree = pm_degree(network, i); rank < degree; rank++) {
            pm_arc_view arc = pm_arc_at(network, &plan->capacities, i, rank);
            if (arc.neighbour < 0 || arc.ahead + arc.back == 0) continue;
            if (place[arc.neighbour] < 0) order[place[arc.neighbour] = placed++] = arc.neighbour;
            if (place[arc.neighbour] > next) tails[n_edges] = next, arcs[n_edges++] = arc;
        }
    }
    return n_edges;
}

int pm_lanes_prepare(pm_binary_plan_data *plan, pm_run *run)
{
    pm_arena *arena = &plan->base.arena, scratch = {0};
    pm_lanes *lanes = &plan->lanes;
    int32_t n = plan->network.n;
    int64_t room = plan->network.n_flows;
    int32_t *order = PM_NEW(&scratch, int32_t, n), *tails = PM_NEW(&scratch, int32_t, room);
    pm_arc_view *arcs = PM_NEW(&scratch, pm_arc_view, room);

    int32_t *place = lanes->place = PM_NEW(arena, int32_t, n), *ends = PM_NEW(arena, int32_t, 2 * room);
    double *forward = PM_NEW(arena, double, room);
    double *backward = plan->terms.forward == plan->terms.backward ? forward : PM_NEW(arena, double, room);
    lanes->edges = PM_NEW(arena, pm_lane_edge, room);
    lanes->start = PM_NEW(arena, int16_t, room);
    lanes->costs = PM_NEW(arena, double, 2 * (int64_t)n);
    int status;
    PM_TRY(scratch.failed ? PM_NO_MEMORY : pm_arena_status(arena));

    int64_t n_edges = list_edges(plan, place, order, arcs, tails);
    for (int64_t e = 0; e < n_edges; e++) {
        int64_t within = e % (SPREAD * RUN), block = e - within;
        int64_t k = block + SPREAD * RUN <= n_edges ? block + within % SPREAD * RUN + within / SPREAD : e;
        ends[2 * e + !arcs[k].outgoing] = tails[k], ends[2 * e + arcs[k].outgoing] = place[arcs[k].neighbour];
        forward[e] = arcs[k].ahead, backward[e] = arcs[k].back, lanes->start[e] = plan->flow[arcs[k].flow];
    }
    for (int64_t i = 0; i < n; i++)
        memcpy(lanes->costs + 2 * (int64_t)place[i], plan->terms.costs + 2 * i, 2 * sizeof(double));
    PM_TRY(pm_network_of_edges(&lanes->network, n, n_edges, ends, arena));
    pm_capacities_init(&lanes->capacities, &lanes->network, forward, backward, arena);
    PM_TRY(pm_arena_status(arena));
    PM_TRY(pm_capacities_round(&lanes->capacities, &lanes->network, plan->capacities.unit, run));
    for (int64_t e = 0; e < n_edges; e++) {
        lanes->edges[e] =
            (pm_lane_edge){ends[2 * e], ends[2 * e + 1], twice(lanes->network.gain[e]),
                           twice(-lanes->capacities.back[e]), twice(lanes->capacities.ahead[e])};
    }
    PM_TRY(PM_KERNEL(run, pm_lanes_pilot)(plan, run));

done:
    pm_arena_free(&scratch);
    return status;
}

int pm_draw_by_lanes(const pm_plan *plan, const pm_draws *draws, pm_run *run)
{
    return PM_KERNEL(run, pm_lanes_draw)((const pm_binary_plan_data *)plan, draws, run);
}
