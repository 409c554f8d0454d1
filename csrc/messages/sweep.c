/* Shares passes among threads. Each message sees the same inputs as it would on one. */
#include "messages/sweep.h"

#define WORK_BETWEEN_POLLS 4e6

/* Counts run on through all stages and passes. Threads write to different cache lines. */
typedef struct {
    _Alignas(64) int64_t steps_done;
    _Alignas(64) int64_t segments_taken;
    pm_totals totals;
} track;

typedef struct {
    const pm_sweep *sweep;
    const uint8_t *passes;
    int n_passes, n_threads;
    double *scratch;
    bool arrived[PM_MAX_TRACKS];
    track tracks[PM_MAX_TRACKS];
} job;

typedef struct {
    job *job;
    int number;
    bool keeps_to_own; /* every thread has started, and takes only its own tracks */
    pm_sweep sweep;
    int64_t blocks_since_poll;
} worker;

int pm_sweep_open(pm_sweep *sweep, const pm_network *network, pm_arena *arena)
{
    int64_t width = network->width, row = width * network->model->n_labels;
    *sweep = (pm_sweep){.network = network};
    sweep->messages = pm_arena_take(arena, network->message_size, pm_real_size(network));
    sweep->costs = pm_arena_take(arena, network->n_blocks * row, pm_real_size(network));
    if (!network->is_forest)
        sweep->previous = pm_arena_take(arena, network->state_size, pm_real_size(network));
    if (network->ring == PM_RING_MIN) {
        sweep->exact_messages = PM_NEW(arena, double, network->n_exact_places *row);
        sweep->chosen = PM_NEW(arena, uint16_t, network->n_bundles *width);
    }
    return pm_arena_status(arena);
}

static int sweep_blocks(worker *self, int32_t first, int32_t last, pm_totals *totals, pm_run *run)
{
    const pm_sweep *sweep = &self->sweep;
    const pm_network *network = sweep->network;
    bool backward = sweep->pass >= PM_PASS_DECODE;
    bool exact = sweep->pass == PM_PASS_LOAD || sweep->pass == PM_PASS_CERTIFY;
    double *scratch = self->job->scratch + self->number * pm_scratch_size(network);
    int32_t piece = (int32_t)PM_CLIP(WORK_BETWEEN_POLLS / network->work * network->n_blocks, 1, INT32_MAX);
    while (first < last) {
        int32_t count = PM_MIN(piece, last - first), start = backward ? last - count : first;
        (network->width == 1 ? PM_KERNEL(run, pm_sweep_narrow)
         : exact             ? PM_KERNEL(run, pm_sweep_wide_exact)
                             : PM_KERNEL(run, pm_sweep_wide))(sweep, start, start + count, scratch, totals);
        if (backward)
            last -= count;
        else
            first += count;
        if ((self->blocks_since_poll += count) < piece) continue;
        self->blocks_since_poll = 0;
        if (pm_poll(run) != PM_OK) return PM_STOPPED;
    }
    return PM_OK;
}

/* `turn` counts the stages before this one. */
static int sweep_segment(worker *self, int64_t turn, int32_t place, pm_run *run)
{
    const pm_schedule *schedule = &self->sweep.network->schedule;
    track *tracks = self->job->tracks;
    bool backward = self->sweep.pass >= PM_PASS_DECODE, threaded = self->job->n_threads > 1;
    int64_t stage = backward ? schedule->n_stages - 1 - turn % schedule->n_stages : turn % schedule->n_stages;
    const int32_t *ends = schedule->segment_start + stage * schedule->n_tracks + place;
    int64_t n_steps = schedule->n_steps, before = turn * n_steps, leader = place + (backward ? 1 : -1);
    bool follows = threaded && schedule->lead && self->sweep.pass != PM_PASS_LOAD && leader >= 0 &&
                   leader < schedule->n_tracks;
    int status = PM_OK;
    for (int32_t other = 0; threaded && other < schedule->n_tracks; other++)
        if (other == place || !schedule->lead) PM_TRY(pm_await(run, &tracks[other].steps_done, before));
    if (self->sweep.pass == PM_PASS_SETTLE && turn % schedule->n_stages == 0) tracks[place].totals.change = 0;
    for (int64_t done = 1; done <= n_steps; done++) {
        if (follows)
            PM_TRY(
                pm_await(run, &tracks[leader].steps_done, before + PM_MIN(done + schedule->lead, n_steps)));
        int64_t first = ends[0] + (backward ? n_steps - done : done - 1) * schedule->step_blocks;
        PM_TRY(sweep_blocks(self, (int32_t)first, (int32_t)PM_MIN(first + schedule->step_blocks, ends[1]),
                            &tracks[place].totals, run));
        if (threaded) pm_post(run, &tracks[place].steps_done, before + done);
    }
done:
    return status;
}

/* A track stays with one thread, and so in its cache. Others stand in for a thread that has not started.
 * Where tracks follow each other they must be taken in order, so in the first pass any thread takes the next.
 */
static bool takes(worker *self, int64_t turn, int32_t place, pm_run *run)
{
    job *job = self->job;
    int owner = place % job->n_threads;
    if (job->n_threads == 1) return true;
    if (self->keeps_to_own && owner != self->number) return false;
    int64_t *n_taken = &job->tracks[place].segments_taken;
    bool locked = !self->keeps_to_own, follows = self->sweep.network->schedule.lead;
    if (locked) pm_enter(run);
    bool taken =
        (owner == self->number || !job->arrived[owner] || (follows && turn == 0)) && *n_taken == turn;
    if (taken) ++*n_taken;
    if (locked)
        self->keeps_to_own = !follows && !memchr(job->arrived, false, (size_t)job->n_threads), pm_leave(run);
    return taken;
}

/* Where it may, a thread does its own tracks before it stands in for another, which may have come by then. */
static int sweep_stage(worker *self, int64_t turn, pm_run *run)
{
    const pm_schedule *schedule = &self->sweep.network->schedule;
    int status = PM_OK;
    for (int own_only = !schedule->lead; own_only >= 0; own_only--)
        for (int32_t t = 0; t < schedule->n_tracks; t++) {
            int32_t place = self->sweep.pass >= PM_PASS_DECODE ? schedule->n_tracks - 1 - t : t;
            bool due = schedule->lead || own_only == (place % self->job->n_threads == self->number);
            if (due && takes(self, turn, place, run)) PM_TRY(sweep_segment(self, turn, place, run));
        }
done:
    return status;
}

PM_INLINE bool has_momentum(int pass) { return pass == PM_PASS_FORWARD || pass == PM_PASS_MEASURE; }

static int work(void *argument, int64_t number, pm_run *run)
{
    job *job = argument;
    worker self = {job, (int)number, .sweep = *job->sweep};
    const pm_schedule *schedule = &self.sweep.network->schedule;
    int status = PM_OK;
    if (job->n_threads > 1) pm_enter(run), job->arrived[number] = true, pm_leave(run);
    for (int64_t p = 0, turn = 0; p < job->n_passes; self.sweep.age += has_momentum(job->passes[p++])) {
        self.sweep.pass = job->passes[p];
        for (int32_t stage = 0; stage < schedule->n_stages; stage++) PM_TRY(sweep_stage(&self, turn++, run));
    }
done:
    return status;
}

static void add_sum(pm_sum *sum, pm_sum part) { pm_sum_add(sum, part.high), pm_sum_add(sum, part.low); }

int pm_sweep_run(pm_sweep *sweep, const uint8_t *passes, int n_passes, double *scratch, pm_totals *totals,
                 pm_run *run)
{
    job self = {sweep, passes, n_passes, pm_sweep_threads(sweep->network, run), .scratch = scratch};
    int status;
    PM_TRY(self.n_threads > 1 ? pm_parallel(run, self.n_threads, work, &self) : work(&self, 0, run));
    for (int p = 0; p < n_passes; p++) sweep->age += has_momentum(passes[p]);
    *totals = (pm_totals){.change = 0};
    for (int32_t t = 0; t < sweep->network->schedule.n_tracks; t++) {
        const pm_totals *part = &self.tracks[t].totals;
        if (part->infeasible) PM_TRY(PM_INFEASIBLE);
        add_sum(&totals->least_unary, part->least_unary), add_sum(&totals->bound, part->bound);
        totals->slack += part->slack, totals->change = PM_MAX(totals->change, part->change);
    }
done:
    return status;
}
