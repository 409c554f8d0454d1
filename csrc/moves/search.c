/* Which label to visit, and how thoroughly. */
#include "moves/search.h"

#define NEVER (INT64_MIN / 2)

static int search_init(pm_move_search *self, const pm_move_setup *setup, pm_arena *arena)
{
    const pm_network *network = &setup->network;
    int64_t n = network->n, n_labels = setup->model->n_labels, ring_size = 16;
    while (ring_size < n / 4) ring_size *= 2;
    *self = (pm_move_search){.setup = setup,
                             .costs = PM_NEW(arena, float, n *n_labels),
                             .paid = PM_NEW(arena, float, n),
                             .flows = PM_NEW(arena, int16_t, network->n_flows *n_labels),
                             .suspects = PM_NEW(arena, uint64_t, setup->n_words *n_labels),
                             .seen = PM_NEW(arena, int64_t, n_labels),
                             .changed = PM_NEW(arena, int32_t, ring_size),
                             .ring_size = ring_size,
                             .forward = PM_NEW(arena, double, setup->model->n_slots),
                             .backward = PM_NEW(arena, double, setup->model->n_slots),
                             .slopes = PM_NEW(arena, float, n * setup->wide),
                             .found = PM_NEW(arena, int32_t, n),
                             .component = PM_NEW(arena, int32_t, n)};
    int16_t *limits = PM_NEW(arena, int16_t, network->n_flows * setup->wide);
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

/* Diffuses the target's flow over the whole grid, and moves the groups that it leaves negative. */
static int visit_in_vectors(pm_move_search *self, bool rough, pm_run *run)
{
    const pm_move_setup *setup = self->setup;
    int64_t n = setup->network.n, violations;
    int status;
    for (int64_t first = 0; first < n; first += 16 * PM_BLOCK) {
        PM_TRY(pm_poll(run));
        PM_KERNEL(run, pm_move_build)(self, first, PM_MIN(first + 16 * PM_BLOCK, n));
    }
    int sweeps = 12;
    for (int64_t before = INT64_MAX;; before = violations, sweeps *= 2) {
        PM_TRY(pm_cut_diffuse(&self->cut, &self->rounded, sweeps, &violations, run));
        if (violations * (rough ? 200 : 1000) < (double)sweeps * setup->network.n_flows / 4 ||
            violations > before)
            break;
    }
    list_negative(self);
    PM_TRY(pm_move_apply(self, run));
    uint64_t *suspects = self->suspects + self->target * setup->n_words;
    memcpy(suspects, setup->oversize, (size_t)setup->n_words * sizeof *suspects);
    for (int32_t k = 0; !rough && k < self->n_found; k++)
        if (self->labels[self->found[k]] != self->target) pm_set_add(suspects, self->found[k]);
done:
    return status;
}

/* `expected` guesses how many nodes will move before the target's next visit. */
static int visit(pm_move_search *self, int32_t target, int64_t expected, pm_run *run)
{
    const pm_move_setup *setup = self->setup;
    int64_t n = setup->network.n, since = self->seen[target];
    bool wide = setup->wide && !self->repairing;
    int64_t few = PM_MIN(wide ? n / 64 + 8 : n / 4, self->ring_size);
    self->target = target, self->seen[target] = self->n_changes;
    self->cut.flow = self->flows + target * setup->network.n_flows;
    if (self->n_changes - since <= few) {
        pm_move_suspect_changed(self, since);
    } else if (wide) {
        /* A proof is wasted if the next visit has to look everywhere again. */
        bool rough = expected > few;
        int status = visit_in_vectors(self, rough, run);
        if (rough) self->seen[target] = NEVER;
        if (rough || status != PM_OK) return status;
    } else {
        for (int32_t i = 0; i < n; i++) pm_set_add(self->suspects + target * setup->n_words, i);
    }
    return pm_move_settle(self, run);
}

/* Visits the labels in turn until each has a proof for the labelling as it stands. */
static int cycle(pm_move_search *self, pm_run *run)
{
    int32_t n_labels = self->setup->model->n_labels;
    int status = PM_OK;
    for (int32_t k = 0; k < n_labels; k++) self->seen[k] = NEVER;
    for (int64_t expected = self->setup->network.n, visits = 1; visits;) {
        int64_t before = self->n_changes;
        visits = 0;
        for (int32_t k = 0; k < n_labels; k++) {
            if (self->seen[k] == self->n_changes) continue;
            PM_TRY(pm_poll(run));
            PM_TRY(visit(self, k, expected, run));
            visits++;
        }
        expected = (self->n_changes - before) / 8;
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
        PM_TRY(cycle(self, run));
        if ((*energy = PM_KERNEL(run, pm_energy)(model, unary, labels)) == INFINITY) goto done;
        self->repairing = false;
    }
    PM_TRY(cycle(self, run));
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
