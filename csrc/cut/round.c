/* A round of diffusion. On bands, loading, several sweeps and judging run as one wavefront, each `reach`
 * behind the last, to stay in cache. */
#include "cut/kernels.h"

enum { STRIDE = 2048, CACHE_BYTES = 256 << 10, LEAST_DEPTH = 4, MOST_DEPTH = 64 };

typedef struct {
    pm_cut *cut;
    const pm_capacities *capacities;
    const pm_cut_problem *problem; /* NULL if there is nothing to load */
    int sweeps, depth;
    int64_t n_passes, violations;
    int64_t *reached;
} job;

static void load(const job *self, int64_t first, pm_run *run)
{
    const pm_network *network = self->cut->network;
    int64_t end = PM_MIN(first + PM_NOISE_RUN, network->n);
    PM_KERNEL(run, pm_load_slopes)(self->cut, self->problem, first, end);
    for (int64_t d = 0, at = first; self->problem->start && d < network->n_bands; d++, at += network->plane)
        memcpy(self->cut->flow + at, self->problem->start + at, (size_t)(end - first) * sizeof(int16_t));
}

/* Moves the front over STRIDE nodes of the focus. */
static int64_t advanced(const pm_cut *cut, int64_t front)
{
    if (!pm_is_focused(cut) || front >= cut->network->n) return front + STRIDE;
    int64_t ahead = cut->focus.before[front / PM_TILE] + STRIDE / PM_TILE;
    return ahead < cut->focus.count ? cut->focus.firsts[ahead] : pm_round_up(cut->network->n, PM_TILE);
}

/* Takes `depth` sweeps over the whole grid. Passes on different threads follow each other. */
static int pass(void *argument, int64_t index, pm_run *run)
{
    job *self = argument;
    pm_cut *cut = self->cut;
    int done = (int)index * self->depth, depth = PM_MIN(self->depth, self->sweeps - done), status = PM_OK;
    int n_stages = depth + (index == self->n_passes - 1);
    int64_t n = cut->network->n, end = pm_round_up(n, PM_TILE), reach = cut->network->reach;
    int64_t lag = (n_stages - 1) * reach, allowed = 0, loaded = self->problem && !index ? 0 : n;
    /* Waking a thread takes as long as sweeping several blocks. */
    int64_t lead = PM_CLIP(end / 16, PM_BLOCK, 16 * PM_BLOCK);
    for (int64_t front = 0, posted = 0, next; front < end + lag; front = next) {
        next = advanced(cut, front);
        int64_t needed = PM_MIN(next + reach, end);
        if (index && needed > allowed)
            PM_TRY(pm_await(run, &self->reached[index - 1], allowed = PM_MIN(needed + lead, end)));
        for (; loaded < PM_MIN(needed, n); loaded += PM_NOISE_RUN) load(self, loaded, run);
        for (int k = 0; k < n_stages; k++) {
            int64_t first = PM_MAX(front - k * reach, 0), stop = PM_MIN(next - k * reach, end);
            if (first >= stop) continue;
            if (k < depth)
                PM_KERNEL(run, pm_sweep)(cut, self->capacities, done + k, self->sweeps, first, stop);
            else
                self->violations += PM_KERNEL(run, pm_judge)(cut, self->capacities, first, stop);
        }
        if (front >= posted + lead / 2) {
            if (self->n_passes > 1) pm_post(run, &self->reached[index], (posted = front) - lag);
            PM_TRY(pm_poll(run));
            posted = front;
        }
    }
    if (self->n_passes > 1) pm_post(run, &self->reached[index], end);
done:
    return status;
}

static int sweep_bands(job *self, pm_run *run)
{
    const pm_network *network = self->cut->network;
    int64_t reached[PM_MOST_SWEEPS / LEAST_DEPTH], n_nodes = (int64_t)self->cut->focus.count * PM_TILE;
    int64_t bytes_per_sweep = (network->reach + 64) * (4 + 6 * (int64_t)network->n_bands);
    int threads = n_nodes >= 4 * PM_BLOCK ? run->n_threads : 1;
    int64_t deepest = PM_CLIP(CACHE_BYTES / bytes_per_sweep, LEAST_DEPTH, MOST_DEPTH);
    int64_t n_passes = pm_round_up(pm_ceil_div(PM_MAX(self->sweeps, 1), deepest), threads);
    self->depth = (int)PM_MAX(LEAST_DEPTH, pm_ceil_div(self->sweeps, n_passes));
    self->n_passes = PM_MAX(pm_ceil_div(self->sweeps, self->depth), 1);
    if (self->n_passes == 1) return pass(self, 0, run);
    self->reached = memset(reached, 0, (size_t)self->n_passes * sizeof *reached);
    return pm_parallel_on(run, threads, self->n_passes, pass, self);
}

static int sweep_list(job *self, pm_run *run)
{
    const pm_network *network = self->cut->network;
    for (int64_t first = 0; self->problem && first < network->n; first += PM_NOISE_RUN)
        load(self, first, run);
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
    cut->focus.count = (int32_t)pm_tile_count(cut->network);
    return run_round((job){cut, capacities, problem, .sweeps = sweeps}, violations, run);
}

int64_t pm_cut_focus(pm_cut *cut, int radius, pm_run *run)
{
    const pm_network *network = cut->network;
    int64_t n_tiles = pm_tile_count(network);
    bool narrowed = pm_can_focus(network);
    if (narrowed) PM_KERNEL(run, pm_find_focus)(cut, radius);
    /* A focus is slower to sweep, and holds back flow at its rim. */
    if (!narrowed || cut->focus.count > n_tiles * 3 / 4) cut->focus.count = (int32_t)n_tiles;
    return pm_is_focused(cut) ? (int64_t)cut->focus.count * PM_TILE * network->n_bands : network->n_flows;
}

int pm_cut_diffuse_again(pm_cut *cut, const pm_capacities *capacities, int sweeps, int64_t *violations,
                         pm_run *run)
{
    return run_round((job){cut, capacities, .sweeps = sweeps}, violations, run);
}
