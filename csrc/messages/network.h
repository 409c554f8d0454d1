/* A model laid out for passing messages.
 *
 * Variables sit in blocks, which a forward sweep visits in order and a backward sweep in reverse. Each
 * edge holds one message, which always points at the end that will be visited next. There are two layouts:
 *
 *   wide:   PM_LANES unconnected variables to a block, one per vector lane, in float32;
 *   narrow: one variable to a block, with the labels in the lanes, in float64. It serves what cannot fill
 *           the lanes (trees, small or dense graphs), large tables, and costs that float32 would blur.
 *
 * Arrays of costs are [label][lane]. A bundle is up to one edge per lane, from a block to later ones. */
#ifndef PM_NETWORK_H
#define PM_NETWORK_H

#include "base/model.h"

/* How costs combine: by minimum; as probabilities; or as their logarithms, where those would underflow. */
enum { PM_RING_MIN, PM_RING_PRODUCT, PM_RING_LOG };
enum { PM_MAX_PRODUCT, PM_TRWS, PM_SUM_PRODUCT };

/* How a message is computed. The first three take V as a function of |a - b|. */
enum {
    PM_FORM_BAND,     /* term by term below the cap */
    PM_FORM_SLOPE,    /* a wide linear band, by running totals */
    PM_FORM_PARABOLA, /* a wide quadratic band, by its lower envelope */
    PM_FORM_OWN,      /* a weighted table per port and lane */
    PM_FORM_COMMON,   /* one weighted table */
    PM_FORM_SCALED    /* one table, times each lane's weight */
};

/* A block's view of a bundle, or of edges gathered from several. */
typedef struct {
    int64_t message; /* where the bundle's message starts */
    int64_t table;   /* where its table starts, with a row for each label of this end */
    int32_t bundle;  /* or, if gathered, the row of `gathered` */
    int32_t far_labels : 31;
    uint32_t is_gathered : 1;
} pm_port;

typedef struct {
    int64_t port; /* the first of n_later ports to later blocks, followed by n_earlier to earlier ones */
    int32_t n_later, n_earlier, n_labels;
} pm_block_info;

/* Threads take segments of consecutive blocks, and tell each other their progress after each step. */
enum { PM_MAX_SEGMENTS = 64, PM_STEPS = 64 };

typedef struct {
    int32_t width, n_blocks, n_segments;
    int32_t segment_start[PM_MAX_SEGMENTS + 1];
    bool is_forest; /* then no variable has two later neighbours, and one sweep each way is exact */
} pm_layout;

typedef struct {
    const pm_model *model;
    pm_layout layout;
    int ring, form;
    bool attractive; /* no weight is negative */
    bool forbids_pairs;
    int32_t reach;      /* the least distance at which V is capped, or n_labels */
    double least_pairs; /* the sum of each edge's least cost */
    double work;        /* of one sweep, roughly in operations */

    pm_block_info *blocks;
    pm_port *ports;
    int32_t *variables;   /* by block and lane; -1 where empty */
    float *shares;        /* by block and lane: the part of its belief that a variable sends along an edge */
    int32_t *ends;        /* by bundle and lane: 2 * slot + (the earlier end is the first); -1 where empty */
    int32_t *gathered;    /* by row and lane: an index into `ends`, or -1 */
    void *weights;        /* by bundle and lane, in the layout's precision; 0 where empty */
    void *tables;         /* in the layout's precision, and as probabilities for PM_RING_PRODUCT */
    double *exact_tables; /* the shared table and its transpose in float64 */
    int32_t *exact_place; /* wide: by bundle, where its float64 message waits while a bound is summed */
    int64_t n_bundles, n_exact_places, message_size;
    /* [backward][segment][step][other segment]: how many steps the other must have finished. */
    uint8_t *needs;
} pm_network;

int pm_network_build(pm_network *network, const pm_model *model, int algorithm, pm_arena *arena, pm_run *run);

PM_INLINE size_t pm_real_size(const pm_network *network)
{
    return network->layout.width == 1 ? sizeof(double) : sizeof(float);
}

PM_INLINE int32_t pm_step_start(const pm_layout *layout, int segment, int step)
{
    int32_t first = layout->segment_start[segment];
    return first +
           (int32_t)pm_ceil_div((int64_t)(layout->segment_start[segment + 1] - first) * step, PM_STEPS);
}

PM_INLINE uint8_t *pm_needs(const pm_network *network, bool backward, int segment, int step)
{
    int64_t count = network->layout.n_segments;
    return network->needs + ((backward * count + segment) * PM_STEPS + step) * count;
}

/* Both give each variable its place, block * width + lane. `work` decides whether threads would pay.
 * The first is for wide grids, and says whether it could fill enough of the lanes. */
bool pm_place_in_strips(const pm_model *model, double work, pm_layout *layout, int32_t *places);
int pm_place_in_levels(const pm_adjacency *adjacency, int32_t n, int32_t width, double work,
                       pm_layout *layout, int32_t *places);

/* What the pairwise costs are like. */
typedef struct {
    double low, high;  /* of all weighted costs and 0 */
    double least_sum;  /* of each edge's least cost */
    double table_size; /* the entries of all edges' tables */
    int64_t n_edges;   /* of nonzero weight */
    double weight;     /* the nonzero weight, if they are all alike; else NaN */
    bool attractive, symmetric, fits_float;
} pm_survey;

pm_survey pm_survey_costs(const pm_model *model);

/* The largest power of two that divides every finite cost, or 0 if that is too small to be of use. */
double pm_cost_quantum(const pm_model *model);

#endif
