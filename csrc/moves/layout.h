/* An edge list, laid out anew so that neighbours are close in memory. */
#ifndef PM_MOVES_LAYOUT_H
#define PM_MOVES_LAYOUT_H

#include "base/model.h"

/* The same model as a grid, if it is an edge list that is one in raster order; otherwise the model itself. */
const pm_model *pm_as_grid(const pm_model *model, pm_arena *arena);

typedef struct {
    pm_model model;
    int32_t *origin; /* n: each variable's number in the given model; NULL if that is its own */
} pm_layout;

/* Starts with pm_as_grid. What stays a list is numbered breadth first, with its edges in the order of their
 * later ends. */
int pm_layout_build(pm_layout *layout, const pm_model *model, pm_arena *arena);

/* Copies the given model's unary costs, or others like them, in the new order. */
void pm_layout_unary(const pm_layout *layout, const double *given, double *unary);

#endif
