/* A round of diffusion. On bands, loading, the sweeps and judging are the stages of one wavefront. */
#include "cut/kernels.h"

enum { STRIDE = 2048 };

typedef struct {
    pm_cut *cut;
    const pm_capacities *capacities;
    const pm_cut_problem *problem; /* NULL if there is nothing to load */
    int sweeps;
    int64_t loaded, violations;
} job;

/* In whole runs of noise, up to `end` at least. */
static void load(job *self, int64_t end, pm_run *run)
{
    const pm_network *network = self->cut->network;
    for (; self->problem && self->loaded < PM_MIN(end, network->n); self->loaded += PM_NOISE_RUN) {
        int64_t first = self->loaded, count = PM_MIN(PM_NOISE_RUN, network->n - first);
        PM_KERNEL(run, pm_load_slopes)(self->cut, self->problem, first, first + count);
        for (int64_t d = 0, at = first; self->problem->start && d < network->n_bands;
             d++, at += network->plane)
            memcpy(self->cut->flow + at, self->problem->start + at, (size_t)count * sizeof(int16_t));
    }
}

static void run_stage(void *argument, int stages_left, int64_t first, int64_t end, pm_run *run)
{
    job *self = argument;
    if (stages_left == self->sweeps + 2)
        load(self, end, run);
    else if (stages_left > 1)
        PM_KERNEL(run, pm_sweep)(self->cut, self->capacities, stages_left - 1, stages_left > self->sweeps,
                                 first, end);
    else
        self->violations += PM_KERNEL(run, pm_judge)(self->cut, self->capacities, first, end);
}

/* Over STRIDE nodes of the focus. */
static int64_t advance(void *argument, int64_t front)
{
    const pm_cut *cut = ((job *)argument)->cut;
    int64_t ahead = cut->focus.before[front / PM_TILE] + STRIDE / PM_TILE;
    return ahead < cut->focus.count ? cut->focus.firsts[ahead] : pm_tile_count(cut->network) * PM_TILE;
}

static int sweep_bands(job *self, pm_run *run)
{
    const pm_network *network = self->cut->network;
    int64_t bytes = (int64_t)self->cut->focus.count * PM_TILE * (4 + 6 * (int64_t)network->n_bands);
    pm_wavefront wave = {run_stage, pm_is_focused(self->cut) ? advance : NULL,
                         self,      pm_tile_count(network) * PM_TILE,
                         STRIDE,    network->reach,
                         bytes};
    return pm_wavefront_run(&wave, self->sweeps + 2, run);
}

static int sweep_list(job *self, pm_run *run)
{
    const pm_network *network = self->cut->network;
    load(self, network->n, run);
    if (self->problem && self->problem->start)
        memcpy(self->cut->flow, self->problem->start, (size_t)network->n_flows * sizeof(int16_t));
    return PM_KERNEL(run, pm_sweep_list)(self->cut, self->capacities, self->sweeps, &self->violations, run);
}

static void set_open(pm_cut *cut, int16_t value)
{
    for (int32_t k = 0; pm_is_focused(cut) && k < cut->focus.count; k++) {
        int16_t *open = cut->focus.open + cut->focus.firsts[k];
        for (int t = 0; t < PM_TILE; t++) open[t] = value;
    }
}

static int run_round(job self, int64_t *violations, pm_run *run)
{
    self.sweeps = PM_MIN(self.sweeps, PM_MOST_SWEEPS);
    set_open(self.cut, INT16_MAX);
    int status = (self.cut->network->edges ? sweep_list : sweep_bands)(&self, run);
    set_open(self.cut, 0);
    *violations = self.violations;
    return status;
}

int pm_cut_diffuse(pm_cut *cut, const pm_capacities *capacities, const pm_cut_problem *problem, int sweeps,
                   int64_t *violations, pm_run *run)
{
    cut->focus.count = (int32_t)pm_tile_count(cut->network), cut->slices.loaded = false;
    cut->costs = problem ? problem->costs : NULL;
    return run_round((job){cut, capacities, problem, .sweeps = sweeps}, violations, run);
}

int64_t pm_cut_focus(pm_cut *cut, int radius, pm_run *run)
{
    const pm_network *network = cut->network;
    int64_t n_tiles = pm_tile_count(network);
    if (!pm_can_focus(network)) return network->n_flows;
    PM_KERNEL(run, pm_find_focus)(cut, radius);
    /* A focus is slower to sweep, and holds back flow at its rim. */
    if (cut->focus.count > n_tiles * 3 / 4) cut->focus.count = (int32_t)n_tiles;
    return pm_is_focused(cut) ? (int64_t)cut->focus.count * PM_TILE * network->n_bands : network->n_flows;
}

int pm_cut_diffuse_again(pm_cut *cut, const pm_capacities *capacities, int sweeps, int64_t *violations,
                         pm_run *run)
{
    return run_round((job){cut, capacities, .sweeps = sweeps}, violations, run);
}
