/* Shares a pass among threads. Each message sees the same inputs as it would on one. */
#include "messages/sweep.h"

#define WORK_BETWEEN_POLLS 4e6

typedef struct {
    const pm_sweep *sweep;
    double *scratch;
    int first_pass;
    bool threaded;
    int64_t steps_done[PM_MAX_SEGMENTS]; /* over all passes */
    pm_totals *totals;
} job;

int pm_sweep_open(pm_sweep *sweep, const pm_network *network, pm_arena *arena)
{
    int64_t width = network->layout.width, row = width * network->model->n_labels;
    *sweep = (pm_sweep){.network = network};
    sweep->messages = pm_arena_take(arena, network->message_size, pm_real_size(network));
    sweep->costs = pm_arena_take(arena, network->layout.n_blocks * row, pm_real_size(network));
    if (network->ring == PM_RING_MIN) {
        sweep->exact_messages = PM_NEW(arena, double, network->n_exact_places *row);
        sweep->chosen = PM_NEW(arena, uint16_t, network->n_bundles *width);
    }
    return pm_arena_status(arena);
}

static int sweep_blocks(const job *self, const pm_sweep *sweep, int32_t first, int32_t last,
                        pm_totals *totals, pm_run *run)
{
    bool backward = sweep->pass >= PM_PASS_DECODE;
    const pm_network *network = sweep->network;
    bool exact = sweep->pass == PM_PASS_LOAD || sweep->pass == PM_PASS_CERTIFY;
    double *scratch = self->scratch + (self->threaded ? run->thread * pm_scratch_size(network) : 0);
    int32_t n_blocks = network->layout.n_blocks;
    int32_t piece = (int32_t)PM_CLIP(WORK_BETWEEN_POLLS / network->work * n_blocks, 1, n_blocks);
    while (first < last) {
        int32_t count = PM_MIN(piece, last - first), start = backward ? last - count : first;
        (network->layout.width == 1 ? PM_KERNEL(run, pm_sweep_narrow)
         : exact ? PM_KERNEL(run, pm_sweep_wide_exact)
                 : PM_KERNEL(run, pm_sweep_wide))(sweep, start, start + count, scratch, totals);
        if (backward)
            last -= count;
        else
            first += count;
        if (pm_poll(run) != PM_OK) return PM_STOPPED;
    }
    return PM_OK;
}

static int sweep_segment(void *argument, int64_t index, pm_run *run)
{
    job *self = argument;
    const pm_network *network = self->sweep->network;
    const pm_layout *layout = &network->layout;
    int64_t turn = index / layout->n_segments, place = index % layout->n_segments,
            earlier_steps = turn * PM_STEPS;
    bool backward = (self->first_pass >= PM_PASS_DECODE) != turn % 2;
    pm_sweep sweep = *self->sweep;
    sweep.pass = turn == 0 ? self->first_pass : backward ? PM_PASS_BACKWARD : PM_PASS_FORWARD;
    int segment = (int)(backward ? layout->n_segments - 1 - place : place), status = PM_OK;
    int stride = self->threaded ? 1 : PM_STEPS;
    pm_totals totals = {.change = 0};
    if (self->threaded) PM_TRY(pm_await(run, &self->steps_done[segment], earlier_steps));
    for (int done = 0; done < PM_STEPS; done += stride) {
        int step = backward ? PM_STEPS - stride - done : done;
        const uint8_t *needs = pm_needs(network, backward, segment, step);
        for (int other = 0; self->threaded && other < layout->n_segments; other++)
            if (needs[other] && sweep.pass != PM_PASS_LOAD)
                PM_TRY(pm_await(run, &self->steps_done[other], earlier_steps + needs[other]));
        PM_TRY(sweep_blocks(self, &sweep, pm_step_start(layout, segment, step),
                            pm_step_start(layout, segment, step + stride), &totals, run));
        self->totals[segment] = totals;
        if (self->threaded) pm_post(run, &self->steps_done[segment], earlier_steps + done + 1);
    }
done:
    return status;
}

static void add_sum(pm_sum *sum, pm_sum part) { pm_sum_add(sum, part.high), pm_sum_add(sum, part.low); }

int pm_sweep_run(const pm_sweep *sweep, int pass, int n_passes, double *scratch, pm_totals *totals,
                 pm_run *run)
{
    int n_segments = sweep->network->layout.n_segments, status = PM_OK;
    pm_totals parts[PM_MAX_SEGMENTS];
    int n_threads = pm_sweep_threads(sweep->network, run), n_tasks = n_passes * n_segments;
    job self = {sweep, scratch, pass, n_threads > 1, {0}, parts};
    if (self.threaded) PM_TRY(pm_parallel_on(run, n_threads, n_tasks, sweep_segment, &self));
    for (int s = 0; !self.threaded && s < n_tasks; s++) PM_TRY(sweep_segment(&self, s, run));
    *totals = (pm_totals){.change = 0};
    for (int s = 0; s < n_segments; s++) {
        if (parts[s].infeasible) PM_TRY(PM_INFEASIBLE);
        add_sum(&totals->least_unary, parts[s].least_unary), add_sum(&totals->bound, parts[s].bound);
        totals->slack += parts[s].slack, totals->change = PM_MAX(totals->change, parts[s].change);
    }
done:
    return status;
}
