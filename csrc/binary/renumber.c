/* Lays a problem out for lanes of draws. */
#include "binary/plan.h"

static uint32_t twice(int value) { return (uint16_t)value * 0x10001u; }

/* Numbers the nodes breadth first, and lists each edge when its later end is reached. */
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
            if (place[arc.neighbour] < next) tails[n_edges] = next, arcs[n_edges++] = arc;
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
    lanes->nodes = PM_NEW(arena, pm_lane_node, n);
    lanes->start = PM_NEW(arena, int16_t, room);
    lanes->costs = PM_NEW(arena, double, 2 * (int64_t)n);
    int status;
    PM_TRY(scratch.failed ? PM_NO_MEMORY : pm_arena_status(arena));

    int64_t n_edges = list_edges(plan, place, order, arcs, tails);
    for (int64_t e = 0; e < n_edges; e++) {
        pm_arc_view arc = arcs[e];
        ends[2 * e] = place[arc.neighbour], ends[2 * e + 1] = tails[e];
        forward[e] = arc.outgoing ? arc.back : arc.ahead, backward[e] = arc.outgoing ? arc.ahead : arc.back;
        lanes->start[e] = (int16_t)(arc.outgoing ? -plan->flow[arc.flow] : plan->flow[arc.flow]);
    }
    for (int64_t i = 0; i < n; i++)
        memcpy(lanes->costs + 2 * (int64_t)place[i], plan->terms.costs + 2 * i, 2 * sizeof(double));
    PM_TRY(pm_network_of_edges(&lanes->network, n, n_edges, ends, arena));
    pm_capacities_init(&lanes->capacities, &lanes->network, forward, backward, arena);
    PM_TRY(pm_arena_status(arena));
    PM_TRY(pm_capacities_round(&lanes->capacities, &lanes->network, plan->capacities.unit, run));
    for (int64_t e = 0; e < n_edges; e++) {
        lanes->edges[e] =
            (pm_lane_edge){ends[2 * e], twice(lanes->network.gain[e]), twice(-lanes->capacities.back[e]),
                           twice(lanes->capacities.ahead[e])};
    }
    for (int64_t i = 0, e = 0; i < n; i++) {
        int64_t total = 0;
        for (int64_t a = lanes->network.arc_start[i]; a < lanes->network.arc_start[i + 1]; a++) {
            pm_arc arc = lanes->network.arcs[a];
            total += PM_MAX(lanes->capacities.ahead[arc.edge], lanes->capacities.back[arc.edge]),
                e += !arc.outgoing;
        }
        lanes->nodes[i] = (pm_lane_node){(int32_t)e, total >= PM_FLOW_LIMIT};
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
