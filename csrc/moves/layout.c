#include "moves/layout.h"

#include "binary/bands.h"
#include "cut/order.h"

int pm_layout_build(pm_layout *self, const pm_model *given, pm_arena *arena)
{
    *self = (pm_layout){*pm_as_grid(given, arena), NULL};
    if (!self->model.edges) return PM_OK;
    pm_arena scratch = {0};
    pm_network network;
    pm_order order;
    /* Each edge is written at both its ends, and kept at the later one. */
    int64_t room = given->n_slots + 1, n_edges = 0;
    int32_t *edges = PM_NEW(arena, int32_t, 2 * room);
    int32_t *counts = given->label_counts ? PM_NEW(arena, int32_t, given->n) : NULL;
    int64_t *table_start = given->table_start ? PM_NEW(arena, int64_t, room) : NULL;
    double *weights = PM_NEW(arena, double, room);
    int status;
    PM_TRY(pm_network_of_model(&network, given, &scratch));
    PM_TRY(pm_order_init(&order, &network, 0, arena));
    for (int32_t at = 0; at < given->n; at++) {
        int32_t i = order.node[at];
        pm_prefetch_arcs(order, &network, at, given->n);
        if (counts) counts[at] = given->label_counts[i];
        for (int64_t a = network.arc_start[i]; a < network.arc_start[i + 1]; a++) {
            int32_t other = order.place[network.arcs[a].neighbour], outgoing = network.arcs[a].outgoing;
            edges[2 * n_edges + !outgoing] = at, edges[2 * n_edges + outgoing] = other;
            if (table_start) table_start[n_edges] = given->table_start[network.arcs[a].edge];
            weights[n_edges] = given->weights[network.arcs[a].edge];
            n_edges += (other < at) & (weights[n_edges] != 0);
        }
    }
    self->origin = order.node;
    self->model.unary = NULL, self->model.label_counts = counts, self->model.table_start = table_start;
    self->model.edges = edges, self->model.weights = weights, self->model.n_slots = n_edges;
done:
    pm_arena_free(&scratch);
    return status;
}
