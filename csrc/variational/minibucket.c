/* Runs the buckets on threads. The schedule follows from the cliques alone, and so do the results. */
#include "variational/minibucket.h"

enum { THREADED_ENTRIES = 1 << 15, POLL_ENTRIES = 1 << 16, BUCKET_OVERHEAD = 64 };

static int64_t entries_of(const pm_bucket *bucket)
{
    int64_t entries = BUCKET_OVERHEAD;
    for (int32_t k = 0; k < bucket->n_cliques; k++) entries += bucket->cliques[k].size;
    return entries;
}

/* A bucket that hears from just one other continues that one's task, unless another already has.
 * Any other starts a task, in the phase after its children's. */
static int make_schedule(pm_minibuckets *self)
{
    int32_t n = self->model->n, n_tasks = 0;
    pm_arena arena = {0};
    int32_t *phase = PM_NEW(&arena, int32_t, n), *next = PM_NEW(&arena, int32_t, n);
    int32_t *heads = PM_NEW(&arena, int32_t, n), *sorted = PM_NEW(&arena, int32_t, n);
    int32_t *start = self->phase_start = PM_NEW(&self->arena, int32_t, (int64_t)n + 2);
    self->schedule = PM_NEW(&self->arena, int32_t, n);
    self->task_start = PM_NEW(&self->arena, int32_t, (int64_t)n + 1);
    self->phase_entries = PM_NEW(&self->arena, int64_t, n);
    int status;
    PM_TRY(arena.failed ? PM_NO_MEMORY : pm_arena_status(&self->arena));
    for (int32_t place = 0; place < n; place++) {
        const pm_bucket *bucket = &self->buckets[place];
        int32_t source = -1;
        bool several = false;
        for (int32_t k = 0; k < bucket->n_cliques; k++)
            for (const pm_clique *child = bucket->cliques[k].children; child; child = child->sibling) {
                several |= source >= 0 && source != child->scope[0];
                source = child->scope[0];
                phase[place] = PM_MAX(phase[place], phase[source] + 1);
            }
        if (source >= 0 && !several && !next[source])
            next[source] = place, phase[place]--;
        else
            heads[n_tasks++] = place, start[phase[place] + 2]++;
        self->n_phases = PM_MAX(self->n_phases, phase[place] + 1);
        self->phase_entries[phase[place]] += entries_of(bucket);
    }
    for (int32_t p = 0; p < self->n_phases; p++) start[p + 2] += start[p + 1];
    for (int32_t t = 0; t < n_tasks; t++) sorted[start[phase[heads[t]] + 1]++] = heads[t];
    for (int32_t t = 0, at = 0; t < n_tasks; t++) {
        int32_t place = sorted[t];
        do self->schedule[at++] = place;
        while ((place = next[place]));
        self->task_start[t + 1] = at;
    }
done:
    pm_arena_free(&arena);
    return status;
}

static int allocate_tables(pm_minibuckets *self, const pm_run *run)
{
    pm_arena *arena = &self->arena;
    int status = make_schedule(self), n_threads = 1;
    if (status != PM_OK) return status;
    float *message = PM_NEW(arena, float, self->n_message_entries);
    double *shift = PM_NEW(arena, double, self->n_shift_entries);
    for (int32_t p = 0; p < self->n_phases; p++)
        n_threads = PM_MAX(n_threads, pm_team_size(run, self->phase_start[p + 1] - self->phase_start[p]));
    pm_bucket_scratch *scratch = PM_NEW(arena, pm_bucket_scratch, n_threads);
    for (int t = 0; t < n_threads && scratch; t++)
        scratch[t] = (pm_bucket_scratch){
            PM_NEW(arena, double, self->largest),      PM_NEW(arena, double, self->largest),
            PM_NEW(arena, double, self->largest),      PM_NEW(arena, double, self->most_beliefs),
            PM_NEW(arena, double, self->most_cliques), PM_NEW(arena, int32_t, self->largest),
            PM_NEW(arena, int32_t, self->largest),
        };
    if (arena->failed) return PM_NO_MEMORY;
    for (int32_t at = 0; at < self->model->n; at++) {
        int32_t place = self->schedule[at];
        const pm_bucket *bucket = &self->buckets[place];
        for (pm_clique *c = bucket->cliques; c < bucket->cliques + bucket->n_cliques; c++) {
            c->message = message, message += c->size / self->sizes[place];
            c->shift = shift, shift += bucket->shared_size;
        }
    }
    self->scratch = scratch, self->n_scratch = n_threads;
    return PM_OK;
}

typedef struct {
    const pm_minibuckets *self;
    bool forward;
    pm_steps steps;
    const int32_t *task_start;
} sweep;

static int run_buckets(const sweep *job, int32_t first, int32_t end, pm_run *run)
{
    const pm_minibuckets *self = job->self;
    const pm_bucket_scratch *scratch = &self->scratch[run->thread];
    int64_t unpolled = 0;
    for (int32_t at = first; at < end; at++) {
        int32_t place = self->schedule[job->forward ? at : first + end - 1 - at];
        if (job->forward)
            PM_KERNEL(run, pm_bucket_forward)(self, place, job->steps, scratch);
        else
            PM_KERNEL(run, pm_bucket_backward)(self, place, scratch);
        if ((unpolled += entries_of(&self->buckets[place])) < POLL_ENTRIES) continue;
        if (pm_poll(run) != PM_OK) return PM_STOPPED;
        unpolled = 0;
    }
    return PM_OK;
}

static int run_task(void *argument, int64_t index, pm_run *run)
{
    const sweep *job = argument;
    return run_buckets(job, job->task_start[index], job->task_start[index + 1], run);
}

static int run_phases(sweep job, pm_run *run)
{
    const pm_minibuckets *self = job.self;
    int status = PM_OK;
    for (int32_t k = 0; k < self->n_phases; k++) {
        int32_t p = job.forward ? k : self->n_phases - 1 - k;
        int32_t n_tasks = self->phase_start[p + 1] - self->phase_start[p];
        job.task_start = self->task_start + self->phase_start[p];
        if (run->n_threads > 1 && self->phase_entries[p] >= THREADED_ENTRIES)
            PM_TRY(pm_parallel(run, n_tasks, run_task, &job));
        else
            PM_TRY(run_buckets(&job, job.task_start[0], job.task_start[n_tasks], run));
        PM_TRY(pm_poll(run));
    }
done:
    return status;
}

int pm_minibuckets_pass(pm_minibuckets *self, pm_steps steps, double *bound, pm_run *run)
{
    int status, n_threads = run->n_threads;
    bool fresh = !self->scratch;
    self->ready = false;
    if (fresh) PM_TRY(allocate_tables(self, run));
    run->n_threads = PM_MIN(n_threads, self->n_scratch);
    if (!fresh) PM_TRY(run_phases((sweep){self, false, steps, NULL}, run));
    PM_TRY(run_phases((sweep){self, true, steps, NULL}, run));
    pm_sum total = {0};
    for (int32_t place = 0; place < self->model->n; place++) {
        double constant = self->buckets[place].constant;
        PM_TRY(constant == -INFINITY ? PM_INFEASIBLE : PM_OK);
        pm_sum_add(&total, constant + 0x1p-46 * (1 + fabs(constant))); /* covers rounding */
    }
    *bound = pm_sum_value(total), self->ready = true;
done:
    run->n_threads = n_threads;
    return status;
}
