/* The vector kernels behind cut.h. Ranges start at a multiple of PM_PLANE_ALIGN. */
#ifndef PM_CUT_KERNELS_H
#define PM_CUT_KERNELS_H

#include "cut/cut.h"

PM_DECLARE_KERNEL(void, pm_round_limits,
                  (const double *capacities, double unit, int64_t count, int16_t *limits));

PM_DECLARE_KERNEL(void, pm_load_slopes,
                  (pm_cut * cut, const pm_cut_problem *problem, int64_t first, int64_t end));

/* One sweep of a range. A sweep needs the one before it to be `reach` ahead. */
PM_DECLARE_KERNEL(void, pm_sweep,
                  (pm_cut * cut, const pm_capacities *capacities, int sweeps_left, int64_t first,
                   int64_t end));

/* A round of sweeps on an edge list. It leaves the sides of the 16-bit excess. */
PM_DECLARE_KERNEL(int, pm_sweep_list,
                  (pm_cut * cut, const pm_capacities *capacities, int sweeps, pm_run *run));

/* The sum of each node's lower cost, and of their sizes. */
PM_DECLARE_KERNEL(double, pm_sum_cheapest, (const double *costs, int64_t n, double *size));

/* Sets `side` from the 16-bit excess. */
PM_DECLARE_KERNEL(void, pm_guess_sides, (pm_cut * cut, int64_t first, int64_t end));

/* Sets `excess` and `side` in float64, and gives the range's part of the bound. */
PM_DECLARE_KERNEL(double, pm_certify,
                  (pm_cut * cut, const pm_cut_problem *problem, int64_t first, int64_t end));

/* Counts the violations that end in a range, and hands them to the finisher if there is one. */
PM_DECLARE_KERNEL(int64_t, pm_scan,
                  (const pm_cut *cut, const pm_capacities *capacities, int64_t first, int64_t end,
                   pm_finisher *finisher));

#endif
