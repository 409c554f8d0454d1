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
#include "moves/moves.h"

/* Pair costs of more units than this are beyond what float32 can check. */
enum { PM_OVERSIZE = 1 << 18 };

/* What does not depend on the unary costs or the labels. */
typedef struct {
    const pm_model *model;
    int move;
    pm_network network;
    double unit;
    bool hard;                 /* some pair cost may be infinite */
    const double *by_distance; /* V by b - a; NULL with tables */
    float *swing;              /* n: the most units that a node's edges can save when it moves */
    int16_t *no_limits;        /* n_flows */
    int64_t n_words;           /* in a set of nodes */

    /* For visits in vectors, which need a grid and one finite table. */
    bool wide;
    float *weights;     /* by slot, in units, for values that lie in [0, 1] */
    float *table;       /* those values, if there is no formula */
    float cap, scale;   /* the formula's values are min(distance, cap) * scale */
    uint64_t *oversize; /* the ends of the edges that vectors cannot check */
} pm_move_setup;

int pm_move_setup_build(pm_move_setup *setup, const pm_model *model, int move, double noise, pm_arena *arena);

typedef struct {
    const pm_move_setup *setup;
    const double *unary;
    int32_t *labels;
    int32_t target;
    bool repairing; /* the energy is the number of broken hard constraints */

    /* Unary costs in units above each node's least, by label and then node. Those paid are rounded up. */
    float *costs, *paid;
    int16_t *flows;     /* n_labels x n_flows */
    uint64_t *suspects; /* n_labels x n_words: nodes that the stored flow may leave negative */
    int64_t *seen;      /* n_labels: n_changes when the last full visit began */
    int32_t *changed;   /* a ring of the latest nodes to move */
    int64_t n_changes, ring_size;

    pm_cut cut;
    pm_capacities rounded, exact;
    double *forward, *backward;
    float *slopes;
    int32_t *found, n_found; /* the nodes that the last step of a visit looked at */
    int32_t *component;
} pm_move_search;

PM_INLINE void pm_set_add(uint64_t *set, int32_t i) { set[i >> 6] |= (uint64_t)1 << (i & 63); }

PM_INLINE float pm_paid(float cost) { return cost * (1 + 0x1p-21f); }

/* Fills `costs` for a range of nodes. */
PM_DECLARE_KERNEL(void, pm_move_costs, (pm_move_search * search, int64_t first, int64_t end));

/* Sets the cut's slopes and limits for the target. They are rounded down: an excess that is not negative
 * in 16 bits is not negative in truth, unless the node is oversize. */
PM_DECLARE_KERNEL(void, pm_move_build, (pm_move_search * search, int64_t first, int64_t end));

/* Moves each connected group of the nodes in `found` whose side is -1, if that lowers the energy.
 * Clears their sides. */
int pm_move_apply(pm_move_search *search, pm_run *run);

/* Marks the nodes that moved from change number `first` on, and their neighbours, as suspects. */
void pm_move_suspect_changed(pm_move_search *search, int64_t first);

/* Makes the best move to the target, in float64, given that only its suspects can have a negative excess. */
int pm_move_settle(pm_move_search *search, pm_run *run);

#endif
