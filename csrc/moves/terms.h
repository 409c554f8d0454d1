/* The float64 terms of a move at one node or edge. */
#ifndef PM_MOVES_TERMS_H
#define PM_MOVES_TERMS_H

#include "moves/search.h"

/* One of a node's edges, with the table that it uses. */
typedef struct {
    int32_t neighbour;
    bool is_first, outgoing;
    int64_t slot, flow;
    double weight;
    const double *table; /* V(own, other) is at own * own_step + other * other_step */
    int64_t own_step, other_step;
} link;

/* False if the edge is missing or has no weight. */
PM_INLINE bool find_link(const pm_move_setup *setup, int32_t i, int32_t rank, link *edge)
{
    const pm_network *network = &setup->network;
    if (network->edges) {
        pm_arc arc = network->arcs[network->arc_start[i] + rank];
        edge->neighbour = arc.neighbour, edge->is_first = edge->outgoing = arc.outgoing;
        edge->slot = edge->flow = arc.edge;
    } else {
        const pm_band *band = &network->bands[rank / 2];
        edge->outgoing = rank & 1, edge->is_first = edge->outgoing != band->flipped;
        int64_t j = edge->outgoing ? i + band->step : i - band->step, end = PM_MAX(i, j);
        if (j < 0 || j >= network->n) return false;
        edge->neighbour = (int32_t)j, edge->slot = band->slot + end,
        edge->flow = rank / 2 * network->plane + end;
    }
    if ((edge->weight = setup->model->weights[edge->slot]) == 0) return false;
    int32_t row = -1;
    edge->table = setup->by_distance
                      ? setup->by_distance
                      : pm_table(setup->model, edge->slot, edge->is_first ? edge->neighbour : i, &row);
    edge->own_step = edge->is_first ? row : 1, edge->other_step = edge->is_first ? 1 : row;
    return true;
}

PM_INLINE double link_cost(const pm_move_search *self, const link *edge, int32_t own, int32_t other)
{
    double value = edge->table[own * edge->own_step + other * edge->other_step];
    if (!self->setup->hard) return edge->weight * value;
    double cost = pm_weighted(edge->weight, value);
    return self->repairing ? cost == INFINITY : cost;
}

PM_INLINE double unary_change(const pm_move_search *self, int32_t i, int32_t target)
{
    const double *costs = self->unary + (int64_t)i * self->setup->model->n_labels;
    return self->repairing && costs[target] < INFINITY ? 0 : costs[target] - costs[self->labels[i]];
}

/* Whether one move may take both of two neighbours. */
PM_INLINE bool together(const pm_move_search *self, int32_t a, int32_t b)
{
    return a == b || pm_expanding(self);
}

/* What the edge adds to the node's slope, and the capacities paid if it, or its neighbour, moves alone. */
typedef struct {
    double slope, own, other;
} split;

PM_INLINE split split_link(const pm_move_search *self, const link *edge, int32_t a, int32_t target)
{
    int32_t b = self->labels[edge->neighbour];
    bool movable = b != target && target < pm_label_count(self->setup->model, edge->neighbour);
    double now = link_cost(self, edge, a, b), own = link_cost(self, edge, target, b) - now;
    if (!movable || !together(self, a, b)) return (split){own, 0, 0};
    double other = link_cost(self, edge, a, target) - now, both = link_cost(self, edge, target, target) - now;
    double half = (own + other - both) / 2;
    if (!(half > 0)) return (split){own, 0, 0};
    if (!self->setup->lopsided || half <= 2 * PM_OVERSIZE * self->setup->unit)
        return (split){own - half, half, half};
    /* An even split of a huge cost would erase the small ones beside it. */
    double slope = PM_CLIP(both / 2, both - other, own), other_slope = PM_CLIP(both / 2, both - own, other);
    return (split){slope, own - slope, other - other_slope};
}

#endif
