/* The state of a local search.
 *
 * A visit to a target label asks which variables should take it. That is a cut problem, and any flow that
 * leaves no variable a negative excess proves that none should. Each target keeps its flow, so a visit has
 * to look only where that proof is missing or where labels have changed since the last one.
 *
 * Swaps use the same visits. By the swap condition, moving variables from a to b and others from b to a
 * gains no more than the two halves gain apart, so it is enough to try one direction at a time. Edges between
 * different labels then carry no flow, and one visit tries every a at once. */
#ifndef PM_MOVES_SEARCH_H
#define PM_MOVES_SEARCH_H

#include "cut/cut.h"
#include "moves/layout.h"
#include "moves/moves.h"

/* Pair costs of more units than this are beyond what float32 can check. */
enum { PM_OVERSIZE = 1 << 18 };

/* A node's limits add up to no more than this, so no inflow can lift a slope that was clipped from below. */
enum { PM_MOST_INFLOW = 32766 };

/* On a graph, up to this many targets are diffused at once, one in each lane, in chunks of nodes. */
enum { PM_TARGET_LANES = 16, PM_LANE_CHUNK = 64 };

/* What does not depend on the unary costs or the labels. */
typedef struct {
    pm_layout layout;
    const pm_model *model; /* the layout's */
    int move;
    pm_network network;
    double unit;
    bool hard;                 /* some pair cost may be infinite */
    bool lopsided;             /* some pair cost is too large to split evenly */
    const double *by_distance; /* V by b - a; NULL with tables */
    float *swing;              /* n: the most units that a node's edges can save when it moves */
    int16_t *no_limits;        /* n_flows */
    int64_t n_words;           /* in a set of nodes */
    int64_t n_stored;          /* the flows of all targets */

    /* On a graph. Label k is in lane k / n_batches of batch k % n_batches. */
    int32_t n_lanes, n_batches; /* 1 and 0 on a grid */
    int64_t *chunk_edges;       /* the first edge whose later end is in each chunk, or past the last */
    int64_t chunk_reach;        /* the most chunks that an edge spans */
    float *most;                /* by edge: its greatest limit */

    /* For building cuts in vectors, which needs one finite table. */
    bool wide;
    float *weights;     /* by slot, in units, for values that lie in [0, 1] */
    float *table;       /* those values, laid out as `by_distance` or the model's table is */
    float cap, scale;   /* the formula's values are min(distance, cap) * scale */
    uint64_t *oversize; /* the ends of the edges that vectors cannot check */
} pm_move_setup;

int pm_move_setup_build(pm_move_setup *setup, const pm_model *model, int move, double noise, pm_arena *arena);

/* V(a, b) on that scale. */
PM_INLINE float pm_move_value(const pm_move_setup *setup, int64_t a, int64_t b)
{
    return setup->by_distance ? setup->table[b - a] : setup->table[a * setup->model->n_labels + b];
}

/* Covers the float32 rounding of a slope, and its truncation towards zero. */
PM_INLINE float pm_move_margin(int32_t degree) { return 2 + 0.25f * (float)degree; }

/* In 16 bits. A node that has the target already is held out of the cut. */
PM_INLINE int32_t pm_move_slope(float slope, bool held)
{
    slope = slope > -32767.0f ? slope : -32767.0f;
    slope = slope < 32767.0f ? slope : 32767.0f;
    int32_t whole = (int32_t)slope, least = held ? 32767 : -32767;
    return PM_MAX(whole, least);
}

/* The rounded cut problems of some targets. Lane l of node or edge k is at k * stride + l. */
typedef struct {
    int32_t targets[PM_TARGET_LANES], count, stride;
    int16_t resting[PM_TARGET_LANES]; /* INT16_MAX where the flow must stay as it is, and else 0 */
    int16_t *slope, *limit, *flow, *pressure, *excess;
    float *values;     /* for each label k, V(target, k); then V(k, target); then V(target, target) */
    int32_t *negative; /* n: the nodes whose excess is negative in any lane */
} pm_move_lanes;

typedef struct {
    const pm_move_setup *setup;
    const double *unary;
    int32_t *labels;
    double *own_unary; /* room for those two, if the layout has its own order */
    int32_t *own_labels;
    int32_t target;
    int16_t *flow;  /* the target's, at the lanes' stride */
    bool opening;   /* the first cycle from no start: rough expansions, whatever the move */
    bool repairing; /* the energy is the number of broken hard constraints */

    /* For wide bands: unary costs in units above each node's least, by label and then node.
     * Those paid are rounded up. */
    float *costs, *paid;
    int16_t *flows;     /* n_stored: a plane for each label, or lanes for each batch */
    uint64_t *suspects; /* nodes that the target's stored flow may leave negative */
    uint64_t *dormant;  /* n_labels x n_words: nodes that an exact flow cleared before it was rounded */
    int64_t *seen;      /* n_labels: n_changes when the last full visit began */
    bool *diffused;     /* n_batches: in this cycle */
    int32_t *changed;   /* a ring of the latest nodes to move */
    int64_t n_changes, ring_size;
    int64_t few; /* up to this many changes, looking around each is cheaper than looking everywhere */

    pm_cut cut;
    pm_capacities rounded, exact;
    double *forward, *backward;
    float *slopes;
    pm_move_lanes lanes;
    int32_t *found, n_found; /* the nodes that the last step of a visit looked at */
    int32_t *component;
} pm_move_search;

PM_INLINE void pm_set_add(uint64_t *set, int32_t i) { set[i >> 6] |= (uint64_t)1 << (i & 63); }

PM_INLINE bool pm_set_has(const uint64_t *set, int32_t i) { return set[i >> 6] >> (i & 63) & 1; }

/* Whether one move may take neighbours that have different labels. */
PM_INLINE bool pm_expanding(const pm_move_search *search)
{
    return search->setup->move == PM_EXPANSION || search->opening || search->repairing;
}

PM_INLINE float pm_paid(float cost) { return cost * (1 + 0x1p-21f); }

PM_INLINE void pm_move_assign(pm_move_search *search, int64_t i, int32_t label)
{
    search->labels[i] = label;
    if (search->costs) search->paid[i] = pm_paid(search->costs[(int64_t)label * search->setup->model->n + i]);
}

/* Visits the labels in turn until each has a proof for the labelling as it stands. */
int pm_move_cycle(pm_move_search *search, bool cold, pm_run *run);

/* Fills `costs` for a range of nodes. */
PM_DECLARE_KERNEL(void, pm_move_costs, (pm_move_search * search, int64_t first, int64_t end));

/* Sets the cut's slopes and limits for the target, in a range of whole blocks. They are rounded down: an
 * excess that is not negative in 16 bits is not negative in truth, unless the node is oversize. */
PM_DECLARE_KERNEL(int, pm_move_build, (pm_move_search * search, int64_t first, int64_t end, pm_run *run));

/* pm_move_build for any model, one edge at a time and with no exception: sets the lanes' slopes and limits.
 */
int pm_move_round(const pm_move_search *search, const pm_move_lanes *lanes, pm_run *run);

/* On a wide edge list: gives each node in turn the lanes' best target, if that surely pays. The moves are
 * not recorded, so no target may have a proof. */
PM_DECLARE_KERNEL(int, pm_move_singly_8, (pm_move_search * search, pm_run *run));
PM_DECLARE_KERNEL(int, pm_move_singly_16, (pm_move_search * search, pm_run *run));

/* Diffuses the stored flows of the targets in `lanes` on an edge list, and leaves their excess there.
 * It stops when a violation left would cost less than `patience` sweeps of an edge. */
PM_DECLARE_KERNEL(int, pm_move_diffuse_lanes_8, (pm_move_search * search, int64_t patience, pm_run *run));
PM_DECLARE_KERNEL(int, pm_move_diffuse_lanes_16, (pm_move_search * search, int64_t patience, pm_run *run));

#define PM_LANE_KERNEL(run, setup, name)                                                                     \
    ((setup)->n_lanes == 8 ? PM_KERNEL(run, name##_8) : PM_KERNEL(run, name##_16))

/* Moves each connected group of the nodes in `found` whose side is -1, if that lowers the energy.
 * Clears their sides. */
int pm_move_apply(pm_move_search *search, pm_run *run);

/* Marks the nodes that moved from change number `first` on, and their neighbours, as suspects. */
void pm_move_suspect_changed(pm_move_search *search, int64_t first);

/* Makes the best move to the target, in float64, given that only suspects and dormant nodes can have a
 * negative excess. After `budget` steps it gives up, and clears `settled`. */
int pm_move_settle(pm_move_search *search, int64_t budget, bool *settled, pm_run *run);

#endif
