#include "cut/order.h"

static void search(pm_order order, const pm_network *network)
{
    const int64_t *start = network->arc_start;
    const pm_arc *arcs = network->arcs;
    memset(order.place, -1, (size_t)network->n * sizeof *order.place);
    for (int32_t next = 0, placed = 0, root = 0; next < network->n; next++) {
        if (next == placed) {
            while (order.place[root] >= 0) root++;
            order.node[order.place[root] = placed++] = root;
        }
        pm_prefetch_arcs(order, network, next, placed);
        /* Without a branch, which would be a guess at every arc. */
        for (int64_t a = start[order.node[next]], end = start[order.node[next] + 1]; a < end; a++) {
            int32_t other = order.node[placed] = arcs[a].neighbour, unseen = order.place[other] < 0;
            order.place[other] += -unseen & (placed + 1), placed += unseen;
        }
    }
}

int pm_order_init(pm_order *order, const pm_network *network, int64_t few, pm_arena *arena)
{
    *order = (pm_order){PM_NEW(arena, int32_t, network->n), PM_NEW(arena, int32_t, (int64_t)network->n + 1)};
    if (arena->failed) return PM_NO_MEMORY;
    if (network->edges && network->n > few)
        search(*order, network);
    else
        for (int32_t i = 0; i < network->n; i++) order->place[i] = order->node[i] = i;
    return PM_OK;
}
