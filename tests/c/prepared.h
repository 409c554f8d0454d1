#ifndef PM_TEST_PREPARED_H
#define PM_TEST_PREPARED_H

#include "base/plan.h"

typedef struct {
    pm_plan *plan;
    pm_arena parts; /* what the plan points to but does not own */
} prepared;

/* In a file of its own, because the inner names of elimination and message passing overlap. */
int by_elimination(const pm_model *model, prepared *out, pm_run *run);

#endif
