/* The passes of sweep.h, for one layout and precision. Beside what convolve.h needs, the file that
 * includes this defines `stored`, the type that messages are kept in, and SWEEP, the kernel's name. */
#include <float.h>

#include "messages/convolve.h"

_Static_assert(WIDTH == 1 || WIDTH == PM_LANES, "a block is one variable or one per lane");

/* Blocks descend while their rows ascend, which the processor's own prefetching does not follow. */
#if defined(__GNUC__) && WIDTH > 1
#define PREFETCH(array, at)                                                                                  \
    __builtin_prefetch((void *)((uintptr_t)(array) + (uintptr_t)(at) * sizeof *(array)), 0, 2)
#else
#define PREFETCH(array, at) ((void)(at))
#endif

typedef struct {
    const pm_sweep *sweep;
    const pm_network *network;
    pm_totals *totals;
    real *belief, *in, *out, *fetched, *profile, *spare;
    /* INF and CEILING. As constants they would turn each vector minimum into a comparison and a blend. */
    real infinity, ceiling;
} visitor;

/* `fixed` is the label count where that is a constant, and otherwise 0. */
PM_INLINE int32_t label_count(int fixed, int32_t count) { return fixed ? fixed : count; }

/* An infinite belief less an infinite message stays infinite: that label is impossible either way. */
PM_INLINE real without(real belief, real message, real infinity)
{
    return PM_MIN(belief - message, infinity);
}

PM_INLINE real saturated(real cost) { return cost < INF ? PM_MIN(cost, CEILING) : INF; }

/* An index into `ends`, or -1. */
PM_INLINE int32_t edge_at(const pm_network *network, const pm_port *port, int l)
{
    int64_t at = (int64_t)port->bundle * WIDTH + l;
    return WIDTH > 1 && port->is_gathered ? network->gathered[at] : (int32_t)at;
}

/* The messages of a port, from `array`. If given, `places` says where that keeps each bundle. */
PM_INLINE const real *fetch(const visitor *self, const pm_port *port, int64_t count, const real *array,
                            const int32_t *places)
{
    if (WIDTH == 1 || !port->is_gathered)
        return array + (places ? places[port->bundle] * count * WIDTH : port->message);
    const int32_t *edges = self->network->gathered + (int64_t)port->bundle * WIDTH;
    for (int l = 0; l < WIDTH; l++) {
        uint32_t edge = (uint32_t)PM_MAX(edges[l], 0), bundle = edge / WIDTH;
        const real *source =
            array + (places ? (uint32_t)places[bundle] : bundle) * count * WIDTH + edge % WIDTH;
        if (edges[l] < 0)
            EACH_LABEL(a, count) self->fetched[AT(a)] = 0;
        else
            EACH_LABEL(a, count) self->fetched[AT(a)] = source[a * WIDTH];
    }
    return self->fetched;
}

PM_INLINE pairing pairing_of(const visitor *self, int fixed, const pm_block_info *block, const pm_port *port,
                             const real *weights, const real *tables)
{
    const pm_network *network = self->network;
    return (pairing){network->form,
                     label_count(fixed, block->n_labels),
                     label_count(fixed, port->far_labels),
                     fixed == 2 ? 1 : network->reach,
                     network->attractive,
                     weights,
                     tables + port->table,
                     self->profile};
}

/* Lanes without an edge send zeros. */
PM_INLINE void normalise(const visitor *self, const pairing *pair, const real *restrict least,
                         real *restrict message)
{
    const real *restrict out = self->out;
    real most[WIDTH], ceiling = self->ceiling;
    EACH_LANE(l) most[l] = pair->weights[l] != 0 ? ceiling : 0;
    EACH_LABEL(b, pair->n_out)
        EACH_LANE(l) message[AT(b)] = PM_MIN(out[AT(b)] - least[l], most[l]);
    if (self->network->forbids_pairs)
        EACH_LABEL(b, pair->n_out)
            EACH_LANE(l) message[AT(b)] += (out[AT(b)] < INF) | (most[l] == 0) ? 0 : INF;
}

#if SWEEPS
/* The unary costs plus the messages of `n_ports` ports. */
PM_INLINE void sum_belief(const visitor *self, int64_t index, int64_t count, const pm_port *ports,
                          int32_t n_ports)
{
    real *belief = self->belief;
    const real *messages = self->sweep->messages;
    const real *costs = (real *)self->sweep->costs + index * self->network->model->n_labels * WIDTH;
    const real *sum = costs;
    if (n_ports % 2) {
        const real *restrict message = fetch(self, ports, count, messages, NULL);
        EACH_LABEL(a, count)
            EACH_LANE(l) belief[AT(a)] = costs[AT(a)] + message[AT(a)];
        sum = belief;
    }
    if (n_ports == 0) memcpy(belief, costs, (size_t)count * WIDTH * sizeof *costs);
    visitor second = *self;
    second.fetched = self->out;
    for (int32_t p = n_ports % 2; p < n_ports; p += 2, sum = belief) {
        const real *restrict one = fetch(self, ports + p, count, messages, NULL);
        const real *restrict other = fetch(&second, ports + p + 1, count, messages, NULL);
        EACH_LABEL(a, count)
            EACH_LANE(l) belief[AT(a)] = sum[AT(a)] + (one[AT(a)] + other[AT(a)]);
    }
}

/* The next block's rows lie `ahead` rows of costs and `bundles_ahead` rows of messages from this one's. */
PM_INLINE void send(const visitor *self, int fixed, int64_t index, const pm_port *port, int64_t ahead,
                    int64_t bundles_ahead)
{
    const pm_network *network = self->network;
    real *messages = self->sweep->messages, least[WIDTH], own_weights[WIDTH];
    const real *all_weights = network->weights;
    bool gathered = WIDTH > 1 && port->is_gathered;
    const int32_t *edges = network->gathered + (gathered ? (int64_t)port->bundle * WIDTH : 0);
    for (int l = 0; gathered && l < WIDTH; l++) own_weights[l] = edges[l] >= 0 ? all_weights[edges[l]] : 0;
    const real *weights = gathered ? own_weights : all_weights + (int64_t)port->bundle * WIDTH;
    pairing pair = pairing_of(self, fixed, &network->blocks[index], port, weights, network->tables);
    const real *restrict old = fetch(self, port, pair.n_in, messages, NULL), *restrict belief = self->belief;
    const float *restrict shares = network->shares + index * WIDTH;
    real *restrict in = self->in, infinity = self->infinity;
    EACH_LABEL(a, pair.n_in) {
        PREFETCH(messages, port->message + (bundles_ahead * pair.n_in + a) * WIDTH);
        PREFETCH((real *)self->sweep->costs, ((index + ahead) * pair.n_in + a) * WIDTH);
        EACH_LANE(l) in[AT(a)] = without(shares[l] * belief[AT(a)], old[AT(a)], infinity);
    }
    convolve(network->ring, fixed, &pair, in, self->spare, self->out, least);
    normalise(self, &pair, least, gathered ? self->fetched : messages + port->message);
    for (int l = 0; gathered && l < WIDTH; l++) {
        if (edges[l] < 0) continue;
        uint32_t edge = (uint32_t)edges[l];
        real *target = messages + (int64_t)(edge / WIDTH) * pair.n_out * WIDTH + edge % WIDTH;
        EACH_LABEL(b, pair.n_out) target[b * WIDTH] = self->fetched[AT(b)];
    }
}

/* Damps the messages that a block has just had from later ones, and measures their relative change. */
static void settle(const visitor *self, const pm_block_info *block)
{
    real change[WIDTH] = {0}, damping = (real)self->sweep->damping;
    for (const pm_port *port = self->network->ports + block->port, *end = port + block->n_later; port < end;
         port++) {
        real *restrict now = (real *)self->sweep->messages + port->message;
        real *restrict before = (real *)self->sweep->previous + port->message;
        EACH_LABEL(a, block->n_labels)
            EACH_LANE(l) {
                real fresh = PM_MIN(now[AT(a)], CEILING), step = PM_MIN(before[AT(a)], CEILING) - fresh;
                real size = PM_MAX(step, -step) / (1 + fresh);
                change[l] = PM_MAX(change[l], size);
                before[AT(a)] = now[AT(a)] += damping * step;
            }
    }
    for (int l = 0; l < WIDTH; l++) self->totals->change = PM_MAX(self->totals->change, change[l]);
}

static void report(const visitor *self, int64_t index)
{
    const pm_network *network = self->network;
    const pm_block_info *block = &network->blocks[index];
    int64_t k = network->model->n_labels, count = block->n_labels;
    for (int l = 0; l < WIDTH; l++) {
        int32_t i = network->variables[AT(index)];
        if (i >= 0)
            EACH_LABEL(a, k) self->sweep->beliefs[i * k + a] = a < count ? self->belief[AT(a)] : INF;
    }
    for (int32_t p = 0; self->sweep->cavities && p < block->n_later + block->n_earlier; p++) {
        const pm_port *port = network->ports + block->port + p;
        const real *message = fetch(self, port, count, self->sweep->messages, NULL);
        for (int l = 0; l < WIDTH; l++) {
            int32_t edge = edge_at(network, port, l), end = edge < 0 ? -1 : network->ends[edge];
            if (end < 0) continue;
            double *cavity = self->sweep->cavities + (end ^ (p < block->n_later)) * k;
            EACH_LABEL(a, k) cavity[a] = a < count ? without(self->belief[AT(a)], message[AT(a)], INF) : INF;
        }
    }
}

PM_INLINE void pass_messages(const visitor *self, int fixed, int32_t first, int32_t last)
{
    bool backward = self->sweep->pass == PM_PASS_BACKWARD;
    int64_t ahead = (backward ? -1 : 1) * (1 + 16 / self->network->model->n_labels);
    for (int64_t t = 0; t < last - first; t++) {
        int64_t index = backward ? last - 1 - t : first + t;
        const pm_block_info *block = &self->network->blocks[index];
        const pm_port *ports = self->network->ports + block->port;
        if (backward && self->sweep->previous) settle(self, block);
        sum_belief(self, index, label_count(fixed, block->n_labels), ports,
                   block->n_later + block->n_earlier);
        if (self->sweep->beliefs) report(self, index);
        if (backward) ports += block->n_later;
        int32_t n_sent = backward ? block->n_earlier : block->n_later;
        for (int32_t p = 0; p < n_sent; p++) send(self, fixed, index, ports + p, ahead, ahead * n_sent);
    }
}

/* Adds the cost of a port's edges, given the labels at their far ends. A clash stays finite, so that an
 * allowed label still beats a forbidden one. */
PM_INLINE void add_pair_costs(const pairing *pair, int kind, real cap, const uint16_t *restrict far,
                              real *restrict belief)
{
    const real *restrict weights = pair->weights, *restrict table = pair->table;
    int64_t n_out = pair->n_out;
    real chosen[WIDTH];
    EACH_LANE(l) chosen[l] = far[l];
    for (int32_t a = 0; a < pair->n_in; a++) {
        real costs[WIDTH];
        if (kind != PM_TABLE)
            EACH_LANE(l) {
                real distance = PM_MAX((real)a - chosen[l], chosen[l] - (real)a);
                distance = kind == PM_QUADRATIC ? distance * distance : distance;
                costs[l] = weighted(weights[l], PM_MIN(distance, cap));
            }
        else if (pair->form == PM_FORM_OWN)
            EACH_LANE(l) costs[l] = table[AT(a * n_out + far[l])];
        else
            EACH_LANE(l)
                costs[l] = weighted(pair->form == PM_FORM_SCALED ? weights[l] : weights[l] != 0,
                                    table[a * n_out + far[l]]);
        EACH_LANE(l) belief[AT(a)] += PM_MIN(costs[l], CEILING);
    }
}

/* Each variable takes its best label given those already chosen and the messages of the rest. */
PM_INLINE void decode(const visitor *self, int fixed, int64_t index)
{
    const pm_network *network = self->network;
    const pm_model *model = network->model;
    const pm_block_info *block = &network->blocks[index];
    const pm_port *ports = network->ports + block->port;
    int32_t count = label_count(fixed, block->n_labels);
    real *restrict belief = self->belief, least[WIDTH], best[WIDTH];
    sum_belief(self, index, count, ports + block->n_later, block->n_earlier);
    for (int32_t p = 0; p < block->n_later; p++) {
        int64_t at = (int64_t)ports[p].bundle * WIDTH;
        pairing pair =
            pairing_of(self, fixed, block, ports + p, (real *)network->weights + at, network->tables);
        add_pair_costs(&pair, model->kind, model->kind == PM_POTTS ? 1 : (real)model->cap,
                       self->sweep->chosen + at, belief);
    }
    EACH_LANE(l) least[l] = COPY(belief[l]), best[l] = 0;
    for (int32_t a = 1; a < count; a++)
        EACH_LANE(l) {
            best[l] = belief[AT(a)] < least[l] ? (real)a : best[l];
            least[l] = PM_MIN(belief[AT(a)], least[l]);
        }
    uint16_t labels[WIDTH];
    EACH_LANE(l) labels[l] = (uint16_t)(int32_t)best[l];
    for (int l = 0; l < WIDTH; l++) {
        int32_t i = network->variables[AT(index)];
        if (i >= 0) self->sweep->labels[i] = labels[l];
        self->totals->infeasible |= least[l] == INF;
    }
    for (const pm_port *port = ports + block->n_later, *end = port + block->n_earlier; port < end; port++) {
        if (!port->is_gathered)
            memcpy(self->sweep->chosen + (int64_t)port->bundle * WIDTH, labels, sizeof labels);
        for (int l = 0; port->is_gathered && l < WIDTH; l++)
            if (edge_at(network, port, l) >= 0) self->sweep->chosen[edge_at(network, port, l)] = labels[l];
    }
}
#endif

#if EXACT
PM_INLINE void add_lanes(pm_totals *totals, pm_sum *sum, const double *terms)
{
    pm_sum own = *sum;
    for (int l = 0; l < WIDTH; l++) {
        totals->infeasible |= terms[l] == INFINITY;
        pm_sum_add(&own, terms[l]);
    }
    *sum = own;
}

/* The belief becomes the block's unary costs less their least. */
PM_INLINE void read_unary(const visitor *self, int64_t index, int64_t count)
{
    double *restrict belief = self->belief, least[WIDTH], infinity = self->infinity;
    for (int l = 0; l < WIDTH; l++) {
        int64_t i = self->network->variables[AT(index)];
        const double *costs = self->sweep->unary + PM_MAX(i, 0) * self->network->model->n_labels;
        for (int64_t a = 0; a < count; a += 8) PREFETCH(costs, count + a);
        if (i < 0)
            EACH_LABEL(a, count) belief[AT(a)] = 0;
        else
            EACH_LABEL(a, count) belief[AT(a)] = costs[a];
    }
    find_least(belief, count, least);
    EACH_LABEL(a, count)
        EACH_LANE(l) belief[AT(a)] = without(belief[AT(a)], least[l], infinity);
    add_lanes(self->totals, &self->totals->least_unary, least);
}

PM_INLINE void load(const visitor *self, int fixed, int64_t index)
{
    int64_t count = label_count(fixed, self->network->blocks[index].n_labels);
    stored *restrict costs = (stored *)self->sweep->costs + index * self->network->model->n_labels * WIDTH;
    read_unary(self, index, count);
    EACH_LABEL(a, count)
        EACH_LANE(l) costs[AT(a)] = (stored)saturated(self->belief[AT(a)]);
}

/* The model's own weights and tables in place of their float32 copies. */
PM_INLINE pairing exact_pairing(const visitor *self, int fixed, int64_t index, const pm_port *port,
                                double *weights)
{
    const pm_network *network = self->network;
    const pm_model *model = network->model;
    const int32_t *ends = network->ends + (int64_t)port->bundle * WIDTH;
    for (int l = 0; l < WIDTH; l++) weights[l] = ends[l] < 0 ? 0 : model->weights[ends[l] / 2];
    bool rebuilt = WIDTH > 1 && network->form == PM_FORM_OWN;
    pm_port own = *port;
    if (rebuilt) own.table = 0;
    pairing pair = pairing_of(self, fixed, &network->blocks[index], &own, weights,
                              rebuilt ? self->spare : network->exact_tables);
    if (rebuilt) memset(self->spare, 0, sizeof(double) * WIDTH * (size_t)(pair.n_in * pair.n_out));
    for (int l = 0; rebuilt && l < WIDTH; l++) {
        if (ends[l] < 0) continue;
        int32_t i = network->variables[AT(index)], slot = ends[l] / 2, is_first = ends[l] % 2;
        /* Only a graph's label counts can differ, so on a grid any variable stands for the neighbour. */
        pm_link link = {model->edges ? model->edges[2 * (int64_t)slot + is_first] : i, (uint32_t)slot,
                        is_first};
        for (int32_t a = 0; a < pm_label_count(model, i); a++)
            for (int32_t b = 0; b < pm_label_count(model, link.neighbour); b++)
                self->spare[AT(a * pair.n_out + b)] = pm_link_cost(model, i, link, a, b);
    }
    return pair;
}

/* For any messages, E(x) = sum_i B_i(x_i) + sum_ij [V_ij - m_ji(x_i) - m_ij(x_j)], where the belief B_i
 * is the unary cost plus the messages into i. Moving a share of B_i - min B_i into each later edge, and
 * choosing m_ij to make that edge's term at least some constant, bounds E by the sum of the constants
 * and the min B_i (Kolmogorov 2006). So the old messages may be anything, and only this pass needs
 * float64. Beliefs are sums of nonnegative terms, and shrinking them covers the rounding in which large
 * messages cancel. */
PM_INLINE void certify(const visitor *self, int fixed, int64_t index)
{
    const pm_network *network = self->network;
    const pm_block_info *block = &network->blocks[index];
    const pm_port *ports = network->ports + block->port;
    const int32_t *places = WIDTH > 1 ? network->exact_place : NULL;
    const float *restrict shares = network->shares + index * WIDTH;
    stored *messages = self->sweep->messages;
    double *exact = WIDTH > 1 ? self->sweep->exact_messages : self->sweep->messages;
    double *restrict belief = self->belief, *restrict in = self->in, least[WIDTH], gained[WIDTH],
                     slack[WIDTH];
    int64_t count = label_count(fixed, block->n_labels);
    double infinity = self->infinity, guard = (block->n_later + block->n_earlier + 4) * DBL_EPSILON;

    read_unary(self, index, count);
    for (int32_t p = 0; p < block->n_later; p++) {
        const stored *restrict old = messages + ports[p].message;
        EACH_LABEL(a, count) {
            PREFETCH(old, (block->n_later * count + a) * WIDTH);
            EACH_LANE(l) belief[AT(a)] += old[AT(a)];
        }
    }
    for (int32_t p = block->n_later; p < block->n_later + block->n_earlier; p++) {
        const double *restrict fresh = fetch(self, ports + p, count, exact, places);
        EACH_LABEL(a, count)
            EACH_LANE(l) belief[AT(a)] += fresh[AT(a)];
    }
    find_least(belief, count, least);
    EACH_LANE(l) slack[l] = guard * least[l], gained[l] = least[l] * (1 - guard);
    EACH_LABEL(a, count)
        EACH_LANE(l) belief[AT(a)] = shares[l] * (1 - guard) * (belief[AT(a)] - least[l]);

    for (const pm_port *port = ports; port < ports + block->n_later; port++) {
        double weights[WIDTH];
        pairing pair = exact_pairing(self, fixed, index, port, weights);
        stored *message = messages + port->message;
        double *fresh = (double *)fetch(self, port, count, exact, places);
        EACH_LABEL(a, count)
            EACH_LANE(l) in[AT(a)] = without(belief[AT(a)], message[AT(a)], infinity);
        convolve(PM_RING_MIN, fixed, &pair, in, self->spare, self->out, least);
        normalise(self, &pair, least, fresh);
        if (WIDTH > 1)
            EACH_LABEL(b, count)
                EACH_LANE(l) message[AT(b)] = (stored)fresh[AT(b)];
        /* The envelope compares points as high as w K², and may keep the wrong one of a near tie. */
        double height = pair.form == PM_FORM_PARABOLA ? (double)count * (double)count : 0;
        EACH_LANE(l) {
            double size = fabs(least[l]) + (weights[l] < INFINITY ? fabs(weights[l]) * height : 0);
            double error = weights[l] != 0 && size < INFINITY ? 2 * DBL_EPSILON * size : 0;
            gained[l] += weights[l] != 0 ? least[l] - error : 0, slack[l] += error;
        }
    }
    add_lanes(self->totals, &self->totals->bound, gained);
    for (int l = 0; l < WIDTH; l++) self->totals->slack += slack[l];
}
#endif

PM_INLINE void run_pass(const visitor *self, int fixed, int32_t first, int32_t last)
{
    int pass = self->sweep->pass;
#if EXACT
    for (int64_t index = first; pass == PM_PASS_LOAD && index < last; index++) load(self, fixed, index);
    for (int64_t index = first; pass == PM_PASS_CERTIFY && index < last; index++) certify(self, fixed, index);
#endif
#if SWEEPS
    for (int64_t index = last - 1; pass == PM_PASS_DECODE && index >= first; index--)
        decode(self, fixed, index);
    if (pass == PM_PASS_FORWARD || pass == PM_PASS_BACKWARD) pass_messages(self, fixed, first, last);
#endif
}

void PM_ISA(SWEEP)(const pm_sweep *sweep, int32_t first, int32_t last, void *scratch, pm_totals *totals)
{
    const pm_network *network = sweep->network;
    const pm_model *model = network->model;
    real *rows = scratch;
    int64_t row = ((int64_t)model->n_labels + 1) * WIDTH;
    volatile real infinity = INF, ceiling = CEILING;
    const visitor self = {.sweep = sweep,
                          .network = network,
                          .totals = totals,
                          .belief = rows,
                          .in = rows + 2 * row,
                          .out = rows + 4 * row,
                          .fetched = rows + 5 * row,
                          .profile = rows + 6 * row,
                          .spare = rows + 8 * row,
                          .infinity = infinity,
                          .ceiling = ceiling};
    for (int32_t t = 0; model->kind != PM_TABLE && t <= network->reach; t++)
        self.profile[t] = (real)pm_pair_value(model, 0, 0, 0, t);
    if (model->n_labels == 2 && network->ring != PM_RING_LOG && (WIDTH > 1 || !model->label_counts))
        run_pass(&self, 2, first, last);
    else
        run_pass(&self, 0, first, last);
}
