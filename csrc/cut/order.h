/* A numbering of a graph that keeps neighbours near each other in memory. */
#ifndef PM_CUT_ORDER_H
#define PM_CUT_ORDER_H

#include "base/prefetch.h"
#include "cut/network.h"

typedef struct {
    int32_t *place, *node; /* of each node, and at each place */
} pm_order;

/* Breadth first. Bands, and graphs of up to `few` nodes, keep their own. */
int pm_order_init(pm_order *order, const pm_network *network, int64_t few, pm_arena *arena);

/* For a pass in this order over an edge list's arcs, which is at `at` and knows the nodes before `end`. */
PM_INLINE void pm_prefetch_arcs(pm_order order, const pm_network *network, int64_t at, int64_t end)
{
    if (at + 16 >= end) return;
    int64_t first = network->arc_start[order.node[at + 8]];
    PM_PREFETCH(network->arc_start, order.node[at + 16]);
    PM_PREFETCH(network->arcs, first), PM_PREFETCH(network->arcs, first + 5);
}

#endif
