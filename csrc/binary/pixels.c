/* Draws of a grid, one after another on each thread, with pixels in the vector lanes. */
#include "binary/plan.h"

typedef struct {
    pm_arena arena, counts;
    pm_cut cut;
    uint16_t *ones; /* how often label 1 won, in the last `pending` draws */
    int pending;
} worker;

typedef struct {
    const pm_binary_plan_data *plan;
    const pm_draws *draws;
    worker *workers;
} job;

static void add_wins(worker *own, double *restrict wins, int32_t n)
{
    for (int64_t i = 0; own->pending && i < n; i++) {
        wins[2 * i] += own->pending - own->ones[i], wins[2 * i + 1] += own->ones[i];
        own->ones[i] = 0;
    }
    own->pending = 0;
}

static int draw_one(void *argument, int64_t index, pm_run *run)
{
    const job *self = argument;
    const pm_binary_plan_data *plan = self->plan;
    const pm_draws *draws = self->draws;
    worker *own = &self->workers[run->thread];
    int32_t n = plan->network.n;
    int status = PM_OK;
    if (!own->ones) {
        own->ones = PM_NEW(&own->counts, uint16_t, draws->wins ? n : 0);
        PM_TRY(pm_arena_status(&own->counts));
        PM_TRY(pm_cut_init(&own->cut, &plan->network, &own->arena));
        own->cut.gaps = PM_NEW(&own->arena, float, pm_round_up(n, PM_TILE));
        PM_TRY(pm_arena_status(&own->arena));
    }
    bool valued = draws->values || draws->upper_values;
    double shared_noise = 0;
    pm_binary_noise noise = pm_noise_of_draw(plan, draws->noise, draws->first + index);
    pm_cut_problem problem = {&plan->capacities,
                              plan->terms.costs,
                              plan->flow,
                              plan->sweeps,
                              &noise,
                              &plan->summary,
                              valued ? &shared_noise : NULL};
    pm_outcome outcome = {0, 0};
    PM_TRY(pm_cut_solve(&own->cut, &problem, valued ? &outcome : NULL, run));
    pm_record_outcome(draws, index, outcome, plan->terms.constant - shared_noise);
    const int16_t *restrict side = own->cut.side;
    if (draws->labels)
        for (int32_t i = 0; i < n; i++) draws->labels[index * n + i] = -side[i];
    if (draws->wins) {
        uint16_t *restrict ones = own->ones;
        for (int32_t i = 0; i < n; i++) ones[i] = (uint16_t)(ones[i] - side[i]);
        if (++own->pending == UINT16_MAX) pm_enter(run), add_wins(own, draws->wins, n), pm_leave(run);
    }
    pm_advance(run, 1);
done:
    return status;
}

int pm_draw_by_pixels(const pm_plan *plan, const pm_draws *draws, pm_run *run)
{
    pm_arena arena = {0};
    int n_workers = pm_team_size(run, draws->count);
    job self = {(const pm_binary_plan_data *)plan, draws, PM_NEW(&arena, worker, n_workers)};
    if (!self.workers) return PM_NO_MEMORY;
    int status = pm_parallel(run, draws->count, draw_one, &self);
    /* The workspaces go before the wins are first touched, which keeps the peak down. */
    for (int t = 0; t < n_workers; t++) pm_arena_free(&self.workers[t].arena);
    for (int t = 0; t < n_workers; t++) {
        add_wins(&self.workers[t], draws->wins, plan->model->n);
        pm_arena_free(&self.workers[t].counts);
    }
    pm_arena_free(&arena);
    return status;
}
