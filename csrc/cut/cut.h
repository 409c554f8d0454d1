/* A minimum cut: diffuse the flow in 16-bit vectors, then finish exactly in float64.
 *
 * Any feasible flow only re-expresses the problem: with e_i the node's slope plus its net inflow,
 * sum_i min(costs[i][0], costs[i][0] + e_i) bounds the energy from below, and the labels [e_i < 0]
 * reach that bound unless an unsaturated arc runs from a node with e >= 0 to one with e < 0.
 * Diffusion leaves few such violations, and augmenting paths remove them. */
#ifndef PM_CUT_H
#define PM_CUT_H

#include "cut/finish.h"
#include "draws/noise.h"

/* One thread's workspace for any number of problems on one network. */
typedef struct {
    const pm_network *network;
    int16_t *flow;    /* n_flows: where the next cut starts, and where the last one ended */
    int16_t *side;    /* n: after a cut, -1 where the label is 1 and 0 elsewhere; scratch during one */
    int16_t *slope;   /* n: the rounded slopes */
    double *excess;   /* n; holds a draw's noise, as two floats a node, until it is needed */
    uint32_t *inflow; /* n, on an edge list */
    double *block_sums;
    pm_finisher finisher;
} pm_cut;

/* `arena` must stay where it is, since the finish grows in it. */
int pm_cut_init(pm_cut *cut, const pm_network *network, pm_arena *arena);

typedef struct {
    const pm_capacities *capacities;
    const double *costs; /* n x 2, finite or +inf */
    /* Optional: the noise of this draw of a binary model is taken off the costs. */
    const pm_noise *noise;
    const pm_model *model;
    int64_t draw;
    const int16_t *slope; /* with noise: what pm_cut_load made of the costs alone */
    const int16_t *start; /* optional: copied to cut->flow first */
    int sweeps;           /* of the first round of diffusion; more rounds follow while they pay; 0 for none */
    bool sweeps_known;    /* they sufficed on like problems, so the finish gets more time */
} pm_cut_problem;

enum { PM_MOST_SWEEPS = 4096 };

/* Leaves the labels in cut->side: of all optimal ones, those with the fewest 1s, up to rounding.
 * The outcome's bound is that of the final flow, and its energy adds the slack that the labels leave.
 * Both carry rounding errors of about 2^-52 times the flows. */
int pm_cut_solve(pm_cut *cut, const pm_cut_problem *problem, pm_outcome *outcome, pm_run *run);

/* The same from no flow, choosing the unit, and right to float64 rounding of the costs that the
 * labels pay, however large the others are. `magnitude` gets the size of those costs. */
int pm_cut_solve_cold(pm_cut *cut, pm_capacities *capacities, const double *costs, pm_outcome *outcome,
                      double *magnitude, pm_run *run);

/* The steps of pm_cut_solve. Loading sets the slopes and the starting flow. */
int pm_cut_load(pm_cut *cut, const pm_cut_problem *problem, pm_run *run);
/* One round of at least one sweep. Unless `violations` is NULL, it then guesses the sides and counts them. */
int pm_cut_diffuse(pm_cut *cut, const pm_capacities *capacities, int sweeps, int64_t *violations,
                   pm_run *run);
/* One round and the finish, which gives up, leaving an energy of +inf, once it has cost `patience` times
 * what the round did. `violations` holds the last round's count, or 0, and gets this one's.
 * It may be NULL. */
int pm_cut_attempt(pm_cut *cut, const pm_cut_problem *problem, int sweeps, double patience,
                   int64_t *violations, pm_outcome *outcome, pm_run *run);

#endif
