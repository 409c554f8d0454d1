/* Which label to visit, and how thoroughly. */
#include "moves/search.h"

#define NEVER (INT64_MIN / 2)

/* What a violation left by diffusion costs later, in sweeps of one edge: in a band, and in a list.
 */
enum { FIRST_SWEEPS = 12, ROUGH_PATIENCE = 25000, FULL_PATIENCE = 50000, LIST_PATIENCE = 2000 };

static int search_init(pm_move_search *self, const pm_move_setup *setup, pm_arena *arena)
{
    const pm_network *network = &setup->network;
    int64_t n = network->n, n_labels = setup->model->n_labels, ring_size = 1;
    int64_t few = n / (setup->wide ? 64 : 16) + 8;
    while (ring_size < few) ring_size *= 2;
    *self = (pm_move_search){.setup = setup,
                             .costs = PM_NEW(arena, float, (n * n_labels)),
                             .paid = PM_NEW(arena, float, n),
                             .flows = PM_NEW(arena, int16_t, (network->n_flows * n_labels)),
                             .suspects = PM_NEW(arena, uint64_t, setup->n_words),
                             .dormant = PM_NEW(arena, uint64_t, (setup->n_words * n_labels)),
                             .seen = PM_NEW(arena, int64_t, n_labels),
                             .changed = PM_NEW(arena, int32_t, ring_size),
                             .ring_size = ring_size,
                             .few = few,
                             .forward = PM_NEW(arena, double, setup->model->n_slots),
                             .slopes = PM_NEW(arena, float, n * setup->wide),
                             .found = PM_NEW(arena, int32_t, n),
                             .component = PM_NEW(arena, int32_t, n)};
    int16_t *limits = PM_NEW(arena, int16_t, network->n_flows);
    self->backward = setup->lopsided ? PM_NEW(arena, double, setup->model->n_slots) : self->forward;
    self->rounded = (pm_capacities){.unit = setup->unit, .ahead = limits, .back = limits};
    self->exact = (pm_capacities){.forward = self->forward,
                                  .backward = self->backward,
                                  .unit = setup->unit,
                                  .ahead = setup->no_limits,
                                  .back = setup->no_limits};
    return pm_cut_init(&self->cut, network, arena);
}

static void list_negative(pm_move_search *self)
{
    const int16_t *side = self->cut.side;
    int32_t count = 0;
    for (int32_t first = 0, n = self->setup->network.n; first < n; first += 8) {
        uint64_t eight[2];
        memcpy(eight, side + first, sizeof eight);
        if (!(eight[0] | eight[1])) continue;
        for (int32_t i = first; i < PM_MIN(first + 8, n); i++) self->found[count] = i, count -= side[i];
    }
    self->n_found = count;
}

static void aim(pm_move_search *self, int32_t target)
{
    self->target = target, self->cut.flow = self->flows + target * self->setup->network.n_flows;
}

static void forget_proof(pm_move_search *self)
{
    int64_t n_words = self->setup->n_words;
    memset(self->dormant + self->target * n_words, 0, (size_t)n_words * sizeof *self->dormant);
    self->seen[self->target] = NEVER;
}

static bool is_stale(const pm_move_search *self, int32_t target)
{
    return self->n_changes - self->seen[target] > self->few;
}

/* Finds the best move, given the suspects at change number `since`. If that takes more than `budget`, the
 * target is left stale. */
static int prove(pm_move_search *self, int64_t since, int64_t budget, pm_run *run)
{
    bool settled = false;
    pm_move_suspect_changed(self, since);
    since = self->n_changes;
    int status = pm_move_settle(self, budget, &settled, run);
    self->seen[self->target] = settled ? since : NEVER;
    return status;
}

/* The finish may cost about twice what diffusion did before more diffusion is the better way. */
static int64_t budget_after(const pm_move_search *self, int sweeps)
{
    const pm_network *network = &self->setup->network;
    if (network->edges || self->repairing || sweeps >= PM_MOST_SWEEPS) return INT64_MAX;
    return (self->setup->wide ? 2 : 16) * (sweeps + 8) * network->n_flows / PM_SWEEPS_PER_STEP + 4096;
}

static int build_alone(pm_move_search *self, pm_run *run)
{
    pm_move_lanes one = {{self->target}, 1, 1, .slope = self->cut.slope, .limit = self->rounded.ahead};
    if (!self->setup->wide) return pm_move_round(self, &one, run);
    for (int64_t first = 0, n = self->setup->network.n; first < n; first += 16 * PM_BLOCK) {
        if (pm_poll(run) != PM_OK) return PM_STOPPED;
        PM_KERNEL(run, pm_move_build)(self, first, PM_MIN(first + 16 * PM_BLOCK, n));
    }
    return PM_OK;
}

/* Diffuses the target's flow over the whole network and moves the groups that it leaves negative. A rough
 * visit ends there, since a proof is wasted if the next one has to look everywhere again. */
static int visit_alone(pm_move_search *self, bool rough, pm_run *run)
{
    const pm_move_setup *setup = self->setup;
    int64_t patience = setup->network.edges ? LIST_PATIENCE
                       : rough              ? ROUGH_PATIENCE
                                            : FULL_PATIENCE,
            violations;
    int status = PM_OK;
    for (int sweeps = FIRST_SWEEPS; is_stale(self, self->target);
         sweeps = PM_MIN(2 * sweeps, PM_MOST_SWEEPS)) {
        int64_t since = self->n_changes;
        forget_proof(self);
        PM_TRY(build_alone(self, run));
        for (int64_t before = INT64_MAX;; before = violations, sweeps *= 3) {
            int64_t swept = setup->network.n_flows;
            if (before == INT64_MAX) {
                PM_TRY(pm_cut_diffuse(&self->cut, &self->rounded, NULL, sweeps, &violations, run));
            } else {
                swept = pm_cut_focus(&self->cut, 4 + sweeps / 10, run);
                PM_TRY(pm_cut_diffuse_again(&self->cut, &self->rounded, sweeps, &violations, run));
            }
            if (violations * patience <= sweeps * swept || violations >= before || sweeps >= PM_MOST_SWEEPS)
                break;
        }
        list_negative(self);
        PM_TRY(pm_move_apply(self, run));
        if (rough || self->n_changes - since > self->few) break;
        if (setup->wide)
            memcpy(self->suspects, setup->oversize, (size_t)setup->n_words * sizeof *self->suspects);
        for (int32_t k = 0; k < self->n_found; k++) pm_set_add(self->suspects, self->found[k]);
        PM_TRY(prove(self, since, budget_after(self, sweeps), run));
        if (self->seen[self->target] != NEVER) break;
    }
done:
    return status;
}

/* The same on a graph, for all the targets that wait in the lanes. */
static int visit_lanes(pm_move_search *self, bool rough, pm_run *run)
{
    pm_move_lanes *lanes = &self->lanes;
    int64_t since = self->n_changes, n = self->setup->network.n;
    int status;
    PM_TRY(PM_KERNEL(run, pm_move_diffuse_lanes)(self, LIST_PATIENCE, run));
    for (int32_t l = 0; l < lanes->count; l++) {
        aim(self, lanes->targets[l]);
        forget_proof(self);
        for (int64_t i = 0; i < n; i++) self->cut.side[i] = lanes->excess[i * lanes->stride + l] < 0 ? -1 : 0;
        list_negative(self);
        PM_TRY(pm_move_apply(self, run));
        if (rough || self->n_changes - since > self->few) continue;
        for (int32_t k = 0; k < self->n_found; k++) pm_set_add(self->suspects, self->found[k]);
        PM_TRY(prove(self, since, INT64_MAX, run));
    }
    lanes->count = 0;
done:
    return status;
}

static int visit(pm_move_search *self, int32_t target, bool rough, pm_run *run)
{
    aim(self, target);
    if (!is_stale(self, target)) {
        int status = prove(self, self->seen[target], budget_after(self, FIRST_SWEEPS), run);
        return status != PM_OK || self->seen[target] != NEVER ? status : visit_alone(self, rough, run);
    }
    if (self->repairing) {
        forget_proof(self);
        for (int32_t i = 0; i < self->setup->network.n; i++) pm_set_add(self->suspects, i);
        return prove(self, self->n_changes, INT64_MAX, run);
    }
    if (!self->setup->network.edges || self->opening) return visit_alone(self, rough, run);
    self->lanes.targets[self->lanes.count++] = target;
    return self->lanes.count == PM_TARGET_LANES ? visit_lanes(self, rough, run) : PM_OK;
}

/* Visits the labels in turn until each has a proof for the labelling as it stands. */
static int cycle(pm_move_search *self, bool cold, pm_run *run)
{
    int32_t n_labels = self->setup->model->n_labels, span = 1;
    int status = PM_OK;
    while (span < n_labels) span *= 2;
    for (int32_t k = 0; k < n_labels; k++) self->seen[k] = NEVER;
    for (bool rough = self->setup->network.n > 256, busy = true; busy; cold = false) {
        self->opening = cold && rough;
        int64_t before = self->n_changes;
        busy = false;
        for (int32_t turn = 0; turn < span; turn++) {
            /* Coarse to fine, by reversing the bits: in order, a region would be dragged through every label.
             */
            int32_t k = 0;
            for (int32_t bit = 1; bit < span; bit *= 2) k = 2 * k + !!(turn & bit);
            if (k >= n_labels || self->seen[k] == self->n_changes) continue;
            PM_TRY(pm_poll(run));
            PM_TRY(visit(self, k, rough, run));
            busy = true;
        }
        if (self->lanes.count) PM_TRY(visit_lanes(self, rough, run));
        /* Each cycle tends to move an eighth of what the one before did. */
        rough = (self->n_changes - before) / 8 > self->few;
    }
done:
    return status;
}

static void costs_block(void *argument, int64_t first, int64_t end, pm_run *run)
{
    PM_KERNEL(run, pm_move_costs)(argument, first, end);
}

/* Variables without a start, or with a forbidden one, begin at their cheapest label. */
static int begin(pm_move_search *self, bool started)
{
    const pm_model *model = self->setup->model;
    for (int64_t i = 0; i < model->n; i++) {
        const double *costs = self->unary + i * model->n_labels;
        int32_t label = started ? self->labels[i] : 0;
        if (!started || costs[label] == INFINITY)
            for (int32_t k = 0; k < model->n_labels; k++) label = costs[k] < costs[label] ? k : label;
        if (costs[label] == INFINITY) return PM_INFEASIBLE;
        self->labels[i] = label, self->paid[i] = pm_paid(self->costs[(int64_t)label * model->n + i]);
    }
    return PM_OK;
}

static int descend(pm_move_search *self, const double *unary, bool started, int32_t *labels, double *energy,
                   pm_run *run)
{
    const pm_model *model = self->setup->model;
    int status;
    self->unary = unary, self->labels = labels, self->n_changes = 0;
    PM_TRY(pm_for_blocks(run, model->n, costs_block, self));
    PM_TRY(begin(self, started));
    self->repairing = self->setup->hard && PM_KERNEL(run, pm_energy)(model, unary, labels) == INFINITY;
    if (self->repairing) {
        PM_TRY(cycle(self, false, run));
        if ((*energy = PM_KERNEL(run, pm_energy)(model, unary, labels)) == INFINITY) goto done;
        self->repairing = false;
    }
    PM_TRY(cycle(self, !started, run));
    *energy = PM_KERNEL(run, pm_energy)(model, unary, labels);
done:
    return status;
}

int pm_moves_solve(const pm_model *model, int move, bool started, int32_t *labels, double *energy,
                   pm_run *run)
{
    pm_arena arena = {0};
    pm_move_setup setup;
    pm_move_search search;
    int status;
    PM_TRY(pm_move_setup_build(&setup, model, move, 0, &arena));
    PM_TRY(search_init(&search, &setup, &arena));
    PM_TRY(descend(&search, model->unary, started, labels, energy, run));
done:
    pm_arena_free(&arena);
    return status;
}

typedef struct {
    pm_plan base;
    pm_move_setup setup;
    int32_t *labels;
    int16_t *flows;
} move_plan;

static void *open_search(const pm_plan *plan, pm_arena *arena)
{
    pm_move_search *search = PM_NEW(arena, pm_move_search, 1);
    return search && search_init(search, &((const move_plan *)plan)->setup, arena) == PM_OK ? search : NULL;
}

int pm_moves_polish(const pm_plan *plan, void *workspace, const double *unary, int32_t *labels,
                    double *energy, pm_run *run)
{
    const move_plan *self = (const move_plan *)plan;
    pm_move_search *search = workspace;
    memcpy(search->flows, self->flows,
           (size_t)(self->setup.network.n_flows * plan->model->n_labels) * sizeof *self->flows);
    return descend(search, unary, true, labels, energy, run);
}

static int solve_again(const pm_plan *plan, void *workspace, const double *unary, int wanted, int32_t *labels,
                       pm_outcome *outcome, pm_run *run)
{
    *outcome = (pm_outcome){INFINITY, -INFINITY};
    if (!(wanted & PM_WANT_LABELS)) return PM_OK;
    memcpy(labels, ((const move_plan *)plan)->labels, (size_t)plan->model->n * sizeof *labels);
    return pm_moves_polish(plan, workspace, unary, labels, &outcome->energy, run);
}

int pm_moves_plan(const pm_model *model, int move, const int32_t *start, pm_plan **plan, pm_run *run)
{
    move_plan *self = pm_plan_new(model, sizeof *self);
    *plan = (pm_plan *)self;
    if (!self) return PM_NO_MEMORY;
    pm_arena *arena = &self->base.arena, scratch = {0};
    pm_move_search search;
    double energy;
    int status;
    self->base.open = open_search, self->base.solve = solve_again;
    PM_TRY(pm_move_setup_build(&self->setup, model, move, 1.5, arena));
    self->labels = PM_NEW(arena, int32_t, model->n);
    self->flows = PM_NEW(arena, int16_t, self->setup.network.n_flows * model->n_labels);
    PM_TRY(pm_arena_status(arena));
    PM_TRY(search_init(&search, &self->setup, &scratch));
    search.flows = self->flows;
    if (start) memcpy(self->labels, start, (size_t)model->n * sizeof *start);
    PM_TRY(descend(&search, model->unary, start != NULL, self->labels, &energy, run));
done:
    pm_arena_free(&scratch);
    return status;
}
