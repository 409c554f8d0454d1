/* An edge list, laid out anew so that neighbours are close in memory. */
#ifndef PM_MOVES_LAYOUT_H
#define PM_MOVES_LAYOUT_H

#include "base/model.h"

typedef struct {
    pm_model model;
    int32_t *origin; /* n: each variable's number in the given model; NULL if that is its own */
} pm_layout;

/* A grid stays as it is, and a list that is really a grid in raster order becomes one. Any other is numbered
 * breadth first, with its edges in the order of their later ends. */
int pm_layout_build(pm_layout *layout, const pm_model *model, pm_arena *arena);

/* Copies the given model's unary costs, or others like them, in the new order. */
void pm_layout_unary(const pm_layout *layout, const double *given, double *unary);

#endif
