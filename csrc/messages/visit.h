/* What all passes use at a block. Beside what convolve.h needs, the file that includes this defines
 * `stored`, the type that messages are kept in. */
#include "messages/convolve.h"

_Static_assert(WIDTH == 1 || WIDTH == PM_LANES, "a block is one variable or one per lane");

#if defined(__GNUC__) && WIDTH > 1
#define PREFETCH(array, at)                                                                                  \
    __builtin_prefetch((void *)((uintptr_t)(array) + (uintptr_t)(at) * sizeof *(array)), 0, 2)
#else
#define PREFETCH(array, at) ((void)(at))
#endif

/* A pm_sum for each lane. */
typedef struct {
    double high[WIDTH], low[WIDTH];
} lane_sums;

/* What a call has yet to add to its totals. */
typedef struct {
    lane_sums least_unary, bound;
    double slack[WIDTH];
    real change[WIDTH];
} lane_totals;

typedef struct {
    const pm_sweep *sweep;
    const pm_network *network;
    pm_totals *totals;
    real *belief, *in, *out, *fetched, *profile, *spare;
    /* INF and CEILING. As constants they would turn each vector minimum into a comparison and a blend. */
    real infinity, ceiling;
    real greed;
    lane_totals *lanes;
} visitor;

/* `fixed` is the label count where that is a constant, and otherwise 0. */
PM_INLINE int32_t label_count(int fixed, int32_t count) { return fixed ? fixed : count; }

/* An infinite belief less an infinite message stays infinite: that label is impossible either way. */
PM_INLINE real without(real belief, real message, real infinity)
{
    return PM_MIN(belief - message, infinity);
}

PM_INLINE real saturated(real cost) { return cost < INF ? PM_MIN(cost, CEILING) : INF; }

PM_INLINE void add_lanes(lane_sums *restrict sums, const double *restrict terms)
{
    EACH_LANE(l) {
        pm_sum sum = {sums->high[l], sums->low[l]};
        pm_sum_add(&sum, terms[l]);
        sums->high[l] = sum.high, sums->low[l] = sum.low;
    }
}

PM_INLINE bool gathers(const pm_port *port) { return WIDTH > 1 && port->sources; }

PM_INLINE const int32_t *sources_of(const pm_network *network, const pm_port *port)
{
    return network->sources + (int64_t)port->sources * WIDTH;
}

/* Collects in `row` what a port's other ends have left in `array`. If given, `places` says where that keeps
 * each bundle. */
PM_INLINE void gather(const visitor *self, const pm_port *port, int64_t count, const real *restrict array,
                      const int32_t *places, real *restrict row)
{
    const int32_t *sources = sources_of(self->network, port);
    int64_t starts[WIDTH];
    uint32_t edges[WIDTH];
    EACH_LANE(l) edges[l] = (uint32_t)sources[l];
    for (int l = 0; places && l < WIDTH; l++)
        edges[l] = (uint32_t)places[edges[l] / WIDTH] * WIDTH + edges[l] % WIDTH;
    if (self->network->sends_rows) {
        EACH_LANE(l) starts[l] = (int64_t)((uint64_t)edges[l] * (uint32_t)count);
        EACH_LABEL(a, count)
            EACH_LANE(l) row[AT(a)] = (array + a)[starts[l]];
    } else {
        EACH_LANE(l)
            starts[l] = (int64_t)((uint64_t)(edges[l] / WIDTH * WIDTH) * (uint32_t)count) + edges[l] % WIDTH;
        EACH_LABEL(a, count)
            EACH_LANE(l) row[AT(a)] = (array + a * WIDTH)[starts[l]];
    }
}

PM_INLINE void transpose(int64_t count, const real *restrict columns, real *restrict rows)
{
    EACH_LANE(l)
        EACH_LABEL(a, count) rows[l * count + a] = columns[AT(a)];
}

/* From [label][lane] to [lane][label]. Only constant counts are vectorised. */
static void leave_as_rows(int64_t count, const real *restrict columns, real *restrict rows)
{
    if (count == 2)
        transpose(2, columns, rows);
    else if (count == 3)
        transpose(3, columns, rows);
    else if (count == 4)
        transpose(4, columns, rows);
    else if (count == 8)
        transpose(8, columns, rows);
    else
        EACH_LABEL(a, count)
            EACH_LANE(l) rows[l * count + a] = columns[AT(a)];
}

PM_INLINE pairing pairing_of(const visitor *self, int fixed, const pm_block_info *block, const pm_port *port,
                             const real *weights, const real *tables)
{
    const pm_network *network = self->network;
    return (pairing){network->form,
                     label_count(fixed, block->n_labels),
                     label_count(fixed, WIDTH > 1 ? block->n_labels : port->far_labels),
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
