/* One quick pass over an array of costs. */
#ifndef PM_RANGE_H
#define PM_RANGE_H

#include "base/common.h"
#include "base/isa.h"

typedef struct {
    double least, greatest; /* 0 counts as one of the values; NaN counts as -inf */
    double greatest_finite;
} pm_extremes;

PM_DECLARE_KERNEL(pm_extremes, pm_extremes_of, (const double *values, int64_t count));

#endif
