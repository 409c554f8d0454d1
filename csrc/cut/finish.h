/* The exact end of a cut: augmenting paths between two search trees (Boykov and Kolmogorov 2004).
 * Every node with an excess is a root, so nothing is set up in advance: the residual graph is
 * built only around the nodes that the search reaches. */
#ifndef PM_FINISH_H
#define PM_FINISH_H

#include "base/plan.h"
#include "cut/network.h"

/* Node i's excess and side, and flow k, are at i * stride and k * stride. */
typedef struct {
    const pm_capacities *capacities;
    const double *excess;
    int16_t *side;
    int16_t *flow;
    int64_t stride;
    /* Optional: called before a node is first read, to fill in its excess and its arcs' capacities. */
    void (*describe)(void *context, int32_t node);
    void *context;
} pm_residual;

typedef struct {
    const pm_network *network;
    pm_arena *arena;
    pm_residual residual;
    int32_t *record_of; /* n: a node's place in `nodes`; 0 if it has none */
    struct pm_search_node *nodes;
    struct pm_search_arc *arcs;
    int32_t n_nodes, node_room, n_arcs, arc_room;
    int32_t first_active, last_active, first_orphan, last_orphan, clock;
    int64_t credit; /* nodes that gathering may visit, earned by the long paths that it saves */
    int status;
    int64_t work; /* steps taken since pm_finisher_begin */
} pm_finisher;

/* A step of the finish costs as much as this many sweeps of one edge, and a violation takes at least
 * this many steps. All choices between the two are made from such counts, never from the clock. */
enum { PM_SWEEPS_PER_STEP = 48, PM_STEPS_PER_VIOLATION = 40 };

void pm_finisher_init(pm_finisher *finisher, const pm_network *network, pm_arena *arena);
void pm_finisher_begin(pm_finisher *finisher, pm_residual residual);
/* Names a node of negative excess that an unsaturated arc enters from a node without. */
void pm_finisher_seed(pm_finisher *finisher, int32_t node);
/* Corrects the sides and raises outcome->bound by the flow found; the energy is that plus the slack
 * of the labels. With more than `budget` steps it gives up, and the energy is +inf. */
int pm_finisher_run(pm_finisher *finisher, int64_t budget, pm_outcome *outcome, pm_run *run);
/* Rounds the flows found back into the 16-bit ones. */
void pm_finisher_keep_flows(pm_finisher *finisher);

#endif
