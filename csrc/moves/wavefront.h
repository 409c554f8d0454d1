/* Several sweeps over a row of chunks at once, each `reach` behind the last, to stay in cache. Threads take
 * turns at groups of sweeps. The result is that of sweeping one after another. */
#ifndef PM_WAVEFRONT_H
#define PM_WAVEFRONT_H

#include "base/run.h"

typedef struct {
    void (*sweep)(void *argument, int sweeps_left, int64_t chunk);
    void *argument;
    int64_t n_chunks;
    int64_t reach; /* a chunk needs the sweep before to have done this many more */
    int64_t bytes; /* that a sweep touches */
} pm_wavefront;

/* At most PM_MOST_SWEEPS. */
int pm_wavefront_run(const pm_wavefront *wavefront, int sweeps, pm_run *run);

#endif
