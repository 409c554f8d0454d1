/* Importance weights under the mini-buckets' distribution, a batch of labellings to a task. */
#include "variational/minibucket.h"

typedef struct {
    const pm_minibuckets *self;
    pm_key key;
    int64_t count;
    const int32_t *given;
    int32_t *drawn;
    double *log_weights, *scratch;
    uint16_t *states;
} job;

static void load(const pm_minibuckets *self, const int32_t *labels, int n_lanes, uint16_t *state,
                 double *log_weights)
{
    int64_t n = self->model->n;
    for (int64_t i = 0; i < n; i++) {
        const uint16_t *allowed = self->allowed + i * self->model->n_labels;
        int64_t place = self->places[i];
        for (int l = 0; l < n_lanes; l++) {
            int32_t label = labels[l * n + i], k = PM_MIN(label, self->sizes[place] - 1);
            while (k > 0 && allowed[k] > label) k--;
            if (allowed[k] != label) log_weights[l] = -INFINITY;
            state[place * PM_PROPOSALS + l] = (uint16_t)k;
        }
    }
}

static void store(const pm_minibuckets *self, const uint16_t *state, int n_lanes, int32_t *labels)
{
    enum { BLOCK = 256 };
    int64_t n = self->model->n;
    for (int64_t first = 0; first < n; first += BLOCK)
        for (int l = 0; l < n_lanes; l++)
            for (int64_t i = first; i < PM_MIN(n, first + BLOCK); i++)
                labels[l * n + i] = self->allowed[i * self->model->n_labels +
                                                  state[(int64_t)self->places[i] * PM_PROPOSALS + l]];
}

static int weigh_batch(void *argument, int64_t batch, pm_run *run)
{
    const job *work = argument;
    const pm_minibuckets *self = work->self;
    int64_t n = self->model->n, n_labels = self->model->n_labels, first = batch * PM_PROPOSALS;
    int n_lanes = (int)PM_MIN(PM_PROPOSALS, work->count - first);
    uint16_t *state = work->states + run->thread * n * PM_PROPOSALS;
    double *scratch = work->scratch + run->thread * 2 * n_labels * PM_PROPOSALS;
    double log_weights[PM_PROPOSALS] = {0};
    uint32_t words[PM_RANDOM_BLOCK];
    if (work->given) load(self, work->given + first * n, n_lanes, state, log_weights);
    for (int32_t at = (int32_t)n - 1; at >= 0; at--) {
        if (!work->given) PM_KERNEL(run, pm_random_words)(work->key, (uint64_t)batch, (uint64_t)at, 1, words);
        PM_KERNEL(run, pm_bucket_propose)
        (self, self->schedule[at], work->given ? NULL : words, state, scratch, log_weights);
        if (at % 64 == 0 && pm_poll(run) != PM_OK) return PM_STOPPED;
    }
    if (work->drawn) store(self, state, n_lanes, work->drawn + first * n);
    memcpy(work->log_weights + first, log_weights, (size_t)n_lanes * sizeof(double));
    pm_advance(run, n_lanes);
    return PM_OK;
}

int pm_minibuckets_weigh(const pm_minibuckets *self, pm_key key, int64_t count, const int32_t *given,
                         int32_t *drawn, double *log_weights, pm_run *run)
{
    if (!self->ready) return PM_BAD_INPUT;
    pm_arena arena = {0};
    int64_t n_batches = pm_ceil_div(count, PM_PROPOSALS), lanes = pm_team_size(run, n_batches) * PM_PROPOSALS;
    job work = {self, key, count, given, drawn, log_weights, NULL, NULL};
    work.scratch = PM_NEW(&arena, double, 2 * lanes * self->model->n_labels);
    work.states = PM_NEW(&arena, uint16_t, lanes * self->model->n);
    int status = arena.failed ? PM_NO_MEMORY : pm_parallel(run, n_batches, weigh_batch, &work);
    pm_arena_free(&arena);
    return status;
}
