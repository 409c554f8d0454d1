/* Labels for the variables of a binary model that the roof dual leaves open. */
#ifndef PM_COMPLETE_H
#define PM_COMPLETE_H

#include "base/model.h"

/* Edge e costs forward[e] if its ends are (0, 1) and backward[e] if they are (1, 0), after the second end's
 * label is inverted where `crossed`. Arrays are by the model's slots. */
typedef struct {
    double *forward, *backward;
    uint8_t *crossed;
    pm_adjacency adjacency;
} pm_signed_edges;

typedef struct {
    const pm_signed_edges *edges;
    int32_t n;
    const double *costs; /* variable i's two are at 4 i */
    int32_t *labels;
    const uint8_t *fixed;
    int32_t *queue, *trail;
    uint8_t *marks;
} pm_completion;

void pm_completion_init(pm_completion *completion, const pm_signed_edges *edges, int32_t n, pm_arena *arena);

/* Replaces each label of -1, greedily, breaking no hard constraint. PM_INFEASIBLE if that cannot be done. */
int pm_completion_guess(pm_completion *completion, pm_run *run);

/* Flips clusters of variables that are not fixed, each grown for about `effort` edge look-ups, while that
 * pays. */
int pm_completion_improve(pm_completion *completion, int effort, pm_run *run);

#endif
