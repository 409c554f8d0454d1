#include "moves/wavefront.h"

#include "cut/cut.h"

enum { CACHE_BYTES = 4 << 20, LEAST_DEPTH = 2, POSTS = 32 };

typedef struct {
    pm_wavefront wave;
    int sweeps, depth;
    int64_t reached[PM_MOST_SWEEPS / LEAST_DEPTH];
} job;

static int pass(void *argument, int64_t index, pm_run *run)
{
    job *self = argument;
    pm_wavefront wave = self->wave;
    int left = self->sweeps - (int)index * self->depth, depth = PM_MIN(self->depth, left), status = PM_OK;
    int64_t end = wave.n_chunks, lag = (depth - 1) * wave.reach;
    int64_t stride = 1 + end / PM_MAX(POSTS, wave.bytes / CACHE_BYTES);
    for (int64_t front = 0; front < end + lag; front++) {
        if (front % stride == 0 && wave.bytes > CACHE_BYTES / 4) {
            pm_post(run, &self->reached[index], PM_MAX(front - lag, 0));
            PM_TRY(pm_poll(run));
            if (index)
                PM_TRY(pm_await(run, &self->reached[index - 1], PM_MIN(front + stride + wave.reach, end)));
        }
        for (int64_t k = 0, chunk = front; k < depth && chunk >= 0; k++, chunk -= wave.reach)
            if (chunk < end) wave.sweep(wave.argument, left - (int)k, chunk);
    }
    pm_post(run, &self->reached[index], end);
done:
    return status;
}

int pm_wavefront_run(const pm_wavefront *wave, int sweeps, pm_run *run)
{
    job self;
    int threads = wave->bytes > CACHE_BYTES ? run->n_threads : 1;
    int64_t deepest = CACHE_BYTES / (1 + wave->bytes / wave->n_chunks * (wave->reach + 1));
    int64_t n_passes = pm_round_up(pm_ceil_div(sweeps, PM_CLIP(deepest, LEAST_DEPTH, 32)), threads);
    self.wave = *wave, self.sweeps = sweeps;
    self.depth = (int)PM_MAX(LEAST_DEPTH, pm_ceil_div(sweeps, n_passes));
    n_passes = pm_ceil_div(sweeps, self.depth);
    memset(self.reached, 0, (size_t)n_passes * sizeof *self.reached);
    return pm_parallel_on(run, threads, n_passes, pass, &self);
}
