/* The exact side of a visit: float64 terms, worked out only for the nodes that are looked at. */
#include "base/elementary.h"
#include "moves/search.h"

enum { POLL_NODES = 1 << 13 };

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

PM_INLINE double unary_change(const pm_move_search *self, int32_t i)
{
    const double *costs = self->unary + (int64_t)i * self->setup->model->n_labels;
    return self->repairing && costs[self->target] < INFINITY ? 0
                                                             : costs[self->target] - costs[self->labels[i]];
}

/* Whether one move may take both of two neighbours. */
PM_INLINE bool together(const pm_move_search *self, int32_t a, int32_t b)
{
    return a == b || self->setup->move == PM_EXPANSION || self->repairing;
}

/* What the edge adds to the node's slope, and the capacities paid if it, or its neighbour, moves alone. */
typedef struct {
    double slope, own, other;
} split;

PM_INLINE split split_link(const pm_move_search *self, const link *edge, int32_t a)
{
    int32_t b = self->labels[edge->neighbour], target = self->target;
    bool movable = b != target && target < pm_label_count(self->setup->model, edge->neighbour);
    double now = link_cost(self, edge, a, b), own = link_cost(self, edge, target, b) - now;
    if (!movable || !together(self, a, b)) return (split){own, 0, 0};
    double other = link_cost(self, edge, a, target) - now, both = link_cost(self, edge, target, target) - now;
    double half = (own + other - both) / 2;
    if (!(half > 0)) return (split){own, 0, 0};
    if (half <= 2 * PM_OVERSIZE * self->setup->unit) return (split){own - half, half, half};
    /* An even split of a huge cost would erase the small ones beside it. */
    double slope = PM_CLIP(both / 2, both - other, own), other_slope = PM_CLIP(both / 2, both - own, other);
    return (split){slope, own - slope, other - other_slope};
}

/* The excess under the stored flow. `keep` also hands the capacities to the finisher. */
PM_INLINE double excess_of(pm_move_search *self, int32_t i, bool keep)
{
    const pm_move_setup *setup = self->setup;
    int32_t a = self->labels[i];
    bool valid = self->target < pm_label_count(setup->model, i);
    if (a == self->target || !valid) return INFINITY;
    double excess = unary_change(self, i);
    link edge;
    for (int32_t rank = 0, degree = pm_degree(&setup->network, i); rank < degree; rank++) {
        if (!find_link(setup, i, rank, &edge)) continue;
        split parts = split_link(self, &edge, a);
        int16_t inflow = self->cut.flow[edge.flow];
        excess += parts.slope + pm_real_flow((int16_t)(edge.outgoing ? -inflow : inflow), setup->unit,
                                             parts.own, parts.other);
        if (!keep) continue;
        self->backward[edge.slot] = edge.is_first ? parts.own : parts.other;
        self->forward[edge.slot] = edge.is_first ? parts.other : parts.own;
    }
    return excess;
}

static void describe(void *context, int32_t i)
{
    pm_move_search *self = context;
    self->cut.excess[i] = excess_of(self, i, true);
    self->found[self->n_found++] = i;
}

/* Gathers the group that holds `root`, marking it with side 1. Gives its size, negated unless moving it
 * saves more than the sum can have rounded. */
static int32_t gather(pm_move_search *self, int32_t root)
{
    const pm_move_setup *setup = self->setup;
    int16_t *side = self->cut.side;
    int32_t size = 1, target = self->target;
    pm_sum total = {0, 0};
    double doubt = 0;
    link edge;
    side[self->component[0] = root] = 1;
    for (int32_t k = 0; k < size; k++) {
        int32_t i = self->component[k], a = self->labels[i], degree = pm_degree(&setup->network, i);
        double change = unary_change(self, i), magnitude = fabs(change);
        for (int32_t rank = 0; rank < degree; rank++) {
            if (!find_link(setup, i, rank, &edge)) continue;
            int32_t j = edge.neighbour, b = self->labels[j];
            if (side[j] < 0 && together(self, a, b)) side[self->component[size++] = j] = 1;
            bool inside = side[j] > 0;
            double term = link_cost(self, &edge, target, inside ? target : b) - link_cost(self, &edge, a, b);
            change += inside ? term / 2 : term, magnitude += fabs(term);
        }
        pm_sum_add(&total, change);
        doubt += magnitude * (degree + 2);
    }
    return pm_sum_value(total) < -0x1p-53 * doubt ? size : -size;
}

int pm_move_apply(pm_move_search *self, pm_run *run)
{
    const float *costs = self->costs + (int64_t)self->target * self->setup->model->n;
    for (int32_t k = 0; k < self->n_found; k++) {
        if (k % POLL_NODES == POLL_NODES - 1 && pm_poll(run) != PM_OK) return PM_STOPPED;
        if (self->cut.side[self->found[k]] == 0) continue;
        int32_t size = gather(self, self->found[k]);
        for (int32_t m = 0; m < PM_MAX(size, -size); m++) {
            int32_t i = self->component[m];
            self->cut.side[i] = 0;
            if (size < 0) continue;
            self->labels[i] = self->target, self->paid[i] = pm_paid(costs[i]);
            self->changed[self->n_changes++ & (self->ring_size - 1)] = i;
        }
    }
    return PM_OK;
}

void pm_move_suspect_changed(pm_move_search *self, int64_t first)
{
    const pm_move_setup *setup = self->setup;
    uint64_t *suspects = self->suspects + self->target * setup->n_words;
    link edge;
    for (; first < self->n_changes; first++) {
        int32_t i = self->changed[first & (self->ring_size - 1)];
        pm_set_add(suspects, i);
        for (int32_t rank = 0, degree = pm_degree(&setup->network, i); rank < degree; rank++)
            if (find_link(setup, i, rank, &edge)) pm_set_add(suspects, edge.neighbour);
    }
}

PM_INLINE int32_t lowest_member(uint64_t word)
{
    return (int32_t)(pm_float_bits((float)(word & (0 - word))) >> 23) - 127;
}

int pm_move_settle(pm_move_search *self, pm_run *run)
{
    const pm_move_setup *setup = self->setup;
    uint64_t *suspects = self->suspects + self->target * setup->n_words;
    const float *costs = self->costs + (int64_t)self->target * setup->model->n;
    pm_finisher *finisher = &self->cut.finisher;
    pm_outcome outcome = {0, 0};
    int status = PM_OK;
    pm_finisher_begin(finisher, (pm_residual){.capacities = &self->exact,
                                              .excess = self->cut.excess,
                                              .side = self->cut.side,
                                              .flow = self->cut.flow,
                                              .stride = 1,
                                              .describe = describe,
                                              .context = self});
    self->n_found = 0;
    for (int64_t w = 0; w < setup->n_words; w++) {
        if (w % POLL_NODES == POLL_NODES - 1) PM_TRY(pm_poll(run));
        for (uint64_t word = suspects[w]; word; word &= word - 1) {
            int32_t i = (int32_t)(64 * w) + lowest_member(word);
            if (!self->repairing && costs[i] - self->paid[i] > setup->swing[i]) continue;
            if (excess_of(self, i, false) < 0) pm_finisher_seed(finisher, i);
        }
        suspects[w] = 0;
    }
    PM_TRY(pm_finisher_run(finisher, INT64_MAX, &outcome, run));
    pm_finisher_keep_flows(finisher);
    /* Those flows are rounded, so they prove nothing about the nodes that they touch. */
    for (int32_t k = 0; k < self->n_found; k++) pm_set_add(suspects, self->found[k]);
    status = pm_move_apply(self, run);
done:
    return status;
}
