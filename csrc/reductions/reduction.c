#include "reductions/reduction.h"

enum { FIRST_SWEEPS = 16 };

int pm_reduction_allocate(pm_reduction *self, int64_t n_slots)
{
    pm_arena *arena = &self->base.arena;
    self->n_slots = n_slots;
    self->forward = PM_NEW(arena, double, n_slots), self->backward = PM_NEW(arena, double, n_slots);
    if (self->base.model->edges) self->edges = PM_NEW(arena, int32_t, 2 * n_slots);
    return pm_arena_status(arena);
}

int pm_reduction_connect(pm_reduction *self, int64_t n_nodes, int32_t n_steps, const int64_t *steps)
{
    pm_arena *arena = &self->base.arena;
    if (n_nodes >= INT32_MAX) return PM_TOO_LARGE;
    int status =
        self->edges ? pm_network_of_edges(&self->network, (int32_t)n_nodes, self->n_slots, self->edges, arena)
                    : pm_network_of_steps(&self->network, (int32_t)n_nodes, n_steps, steps, arena);
    if (status != PM_OK) return status;
    pm_capacities_init(&self->capacities, &self->network, self->forward, self->backward, arena);
    return pm_arena_status(arena);
}

int pm_reduction_warm_up(pm_reduction *self, const double *costs, pm_run *run)
{
    pm_arena scratch = {0};
    pm_cut cut;
    pm_outcome outcome;
    int status;
    self->flow = PM_NEW(&self->base.arena, int16_t, self->network.n_flows);
    PM_TRY(pm_arena_status(&self->base.arena));
    PM_TRY(pm_cut_init(&cut, &self->network, &scratch));
    /* Larger flows would round away a noticeable share of the noise. */
    double unit = PM_MIN(pm_choose_unit(&self->network, &self->capacities, costs, 1.5), 4.0);
    PM_TRY(pm_capacities_round(&self->capacities, &self->network, unit, run));
    PM_TRY(pm_reduction_recut(self, &cut, &self->capacities, costs, &outcome, run));
    pm_finisher_keep_flows(&cut.finisher);
    memcpy(self->flow, cut.flow, (size_t)self->network.n_flows * sizeof *cut.flow);
done:
    pm_arena_free(&scratch);
    return status;
}

int pm_reduction_recut(const pm_reduction *self, pm_cut *cut, const pm_capacities *capacities,
                       const double *costs, pm_outcome *outcome, pm_run *run)
{
    for (int64_t k = 0; k < self->network.n_flows; k++)
        cut->flow[k] = (int16_t)PM_CLIP(self->flow[k], -capacities->back[k], capacities->ahead[k]);
    pm_cut_problem problem = {.capacities = capacities, .costs = costs, .sweeps = FIRST_SWEEPS};
    return pm_cut_solve(cut, &problem, outcome, run);
}
