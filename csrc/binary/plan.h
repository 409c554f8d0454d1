/* What the draws of a binary model share. */
#ifndef PM_BINARY_PLAN_H
#define PM_BINARY_PLAN_H

#include "binary/terms.h"
#include "cut/cut.h"
#include "draws/draws.h"

typedef struct {
    pm_plan base;
    pm_binary_terms terms;
    pm_network network;
    pm_capacities capacities;
    int16_t *flow; /* diffused on the unperturbed model; every draw starts from it */
    int sweeps;
} pm_binary_plan_data;

int pm_draw_by_pixels(const pm_plan *plan, const pm_draws *draws, pm_run *run);

#endif
