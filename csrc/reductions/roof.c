/* Node 2 i stands for x_i and node 2 i + 1 for its inverse. An edge that is not submodular becomes so when
 * one end is inverted, so each edge appears twice, mirrored, and half the least cut bounds the energy. */
#include "reductions/roof.h"

#include "binary/terms.h"
#include "reductions/complete.h"
#include "reductions/reduction.h"

enum { SOLVE_EFFORT = 200, DRAW_EFFORT = 50 };

typedef struct {
    pm_reduction cut;
    pm_signed_edges edges;
    double *shift; /* n x 2: what the edges give their ends */
} doubled;

PM_INLINE double unary_cost(const pm_model *model, const double *unary, int64_t i, int label)
{
    return label < model->n_labels ? unary[i * model->n_labels + label] : INFINITY;
}

static int split_edge(doubled *self, int64_t slot, int64_t i, int64_t j, pm_sum *constant)
{
    const pm_model *model = self->cut.base.model;
    double table[4], least = INFINITY;
    for (int k = 0; k < 4; k++) {
        bool allowed =
            unary_cost(model, model->unary, i, k / 2) + unary_cost(model, model->unary, j, k % 2) < INFINITY;
        table[k] = allowed ? pm_pair_cost(model, slot, j, k / 2, k % 2) : INFINITY,
        least = PM_MIN(least, table[k]);
    }
    if (least == INFINITY) return PM_INFEASIBLE;
    for (int k = 0; k < 4; k++) table[k] -= least;
    pm_sum_add(constant, least);
    /* Every row and column now has a zero, so one of the two diagonals is zero. */
    pm_reduce_table(table, self->shift + 2 * i, self->shift + 2 * j);
    int crossed = self->edges.crossed[slot] = table[0] + table[3] > 0;
    double forward = self->edges.forward[slot] = table[1 - crossed];
    double backward = self->edges.backward[slot] = table[2 + crossed];
    for (int mirror = 0; mirror < 2; mirror++) {
        /* A grid has three bands for each offset: straight across, to the inverse, and from the inverse. */
        int64_t band = 3 * (slot / model->n) + (crossed ? 1 + mirror : 0);
        int64_t at = mirror + 2 * (model->edges ? slot : band * model->n + i);
        self->cut.forward[at] = mirror ? backward : forward,
        self->cut.backward[at] = mirror ? forward : backward;
        if (model->edges)
            self->cut.edges[2 * at] = (int32_t)(2 * i + mirror),
                                self->cut.edges[2 * at + 1] = (int32_t)(2 * j + (mirror ^ crossed));
    }
    return PM_OK;
}

static int build(doubled *self, pm_run *run)
{
    const pm_model *model = self->cut.base.model;
    pm_arena *arena = &self->cut.base.arena;
    int32_t n_steps = model->edges ? 0 : 3 * model->n_offsets;
    int64_t *steps = PM_NEW(arena, int64_t, n_steps);
    self->shift = PM_NEW(arena, double, 2 * (int64_t)model->n);
    self->edges.forward = PM_NEW(arena, double, model->n_slots);
    self->edges.backward = PM_NEW(arena, double, model->n_slots);
    self->edges.crossed = PM_NEW(arena, uint8_t, model->n_slots);
    pm_sum constant = {0, 0};
    int status;
    PM_TRY(pm_reduction_allocate(&self->cut, (model->edges ? 2 : 6) * model->n_slots));
    PM_TRY(pm_adjacency_build(&self->edges.adjacency, model, arena));
    for (int32_t b = 0; b < n_steps; b++)
        steps[b] = 2 * pm_flat_step(model, b / 3) + (b % 3 == 1) - (b % 3 == 2);
    for (int64_t s = 0, n_spans = pm_span_count(model); s < n_spans; s++) {
        pm_span span = pm_span_at(model, s);
        for (int64_t t = 0; t < span.count; t++) {
            if ((span.slot + t) % PM_BLOCK == 1) PM_TRY(pm_poll(run));
            PM_TRY(split_edge(self, span.slot + t, span.first + t, span.second + t, &constant));
        }
    }
    self->cut.constant = pm_sum_value(constant), self->cut.balanced = true;
    status = pm_reduction_connect(&self->cut, 2 * (int64_t)model->n, n_steps, steps);
done:
    return status;
}

typedef struct {
    pm_cut cut;
    pm_completion completion;
    double *costs;
    uint8_t *persistent;
} workspace;

static void *open_workspace(const pm_plan *plan, pm_arena *arena)
{
    const doubled *self = (const doubled *)plan;
    workspace *space = PM_NEW(arena, workspace, 1);
    if (!space) return NULL;
    pm_completion_init(&space->completion, &self->edges, plan->model->n, arena);
    space->completion.costs = space->costs = PM_NEW(arena, double, 4 * (int64_t)plan->model->n);
    space->completion.fixed = space->persistent = PM_NEW(arena, uint8_t, plan->model->n);
    return pm_cut_init(&space->cut, &self->cut.network, arena) == PM_OK ? space : NULL;
}

static int spread_unary(const doubled *self, const double *unary, double *costs)
{
    bool stuck = false;
    const pm_model *model = self->cut.base.model;
    for (int64_t i = 0; i < model->n; i++, costs += 4) {
        for (int label = 0; label < 2; label++)
            costs[label] = costs[3 - label] = unary_cost(model, unary, i, label) + self->shift[2 * i + label];
        stuck |= PM_MIN(costs[0], costs[1]) == INFINITY;
    }
    return stuck ? PM_INFEASIBLE : PM_OK;
}

/* A label persists where its two nodes agree on it. Putting those into any labelling never raises its energy.
 */
static int complete(workspace *space, bool started, int effort, int32_t *labels, pm_run *run)
{
    const int16_t *side = space->cut.side;
    for (int64_t i = 0; i < space->completion.n; i++) {
        space->persistent[i] = side[2 * i] != side[2 * i + 1];
        labels[i] = space->persistent[i] ? -side[2 * i] : started ? labels[i] : -1;
    }
    space->completion.labels = labels;
    int status = pm_completion_guess(&space->completion, run);
    return status == PM_OK ? pm_completion_improve(&space->completion, effort, run) : status;
}

int pm_roof_solve(const pm_model *model, bool started, int32_t *labels, uint8_t *persistent,
                  pm_outcome *outcome, pm_run *run)
{
    doubled self = {.cut.base.model = model};
    pm_arena *arena = &self.cut.base.arena;
    double magnitude;
    int status;
    PM_TRY(build(&self, run));
    workspace *space = open_workspace(&self.cut.base, arena);
    PM_TRY(pm_arena_status(arena));
    PM_TRY(spread_unary(&self, model->unary, space->costs));
    PM_TRY(pm_reduction_cut(&self.cut, &space->cut, space->costs, outcome, &magnitude, run));
    PM_TRY(complete(space, started, SOLVE_EFFORT, labels, run));
    memcpy(persistent, space->persistent, (size_t)model->n);
    *outcome = (pm_outcome){PM_KERNEL(run, pm_energy)(model, model->unary, labels),
                            outcome->bound / 2 + self.cut.constant};
    pm_close_gap(outcome, magnitude / 2 + fabs(self.cut.constant));
done:
    pm_arena_free(arena);
    return status;
}

static int solve_again(const pm_plan *plan, void *opened, const double *unary, int wanted, int32_t *labels,
                       pm_outcome *outcome, pm_run *run)
{
    const doubled *self = (const doubled *)plan;
    workspace *space = opened;
    int status;
    PM_TRY(spread_unary(self, unary, space->costs));
    PM_TRY(pm_reduction_recut(&self->cut, &space->cut, &self->cut.capacities, space->costs, outcome, run));
    *outcome = (pm_outcome){INFINITY, outcome->bound / 2 + self->cut.constant};
    if (!(wanted & PM_WANT_LABELS)) goto done;
    PM_TRY(complete(space, false, DRAW_EFFORT, labels, run));
    outcome->energy = PM_KERNEL(run, pm_energy)(plan->model, unary, labels);
done:
    return status;
}

int pm_roof_plan(const pm_model *model, pm_plan **plan, pm_run *run)
{
    doubled *self = pm_plan_new(model, sizeof *self);
    *plan = (pm_plan *)self;
    if (!self) return PM_NO_MEMORY;
    pm_arena scratch = {0};
    int status;
    self->cut.base.open = open_workspace, self->cut.base.solve = solve_again;
    PM_TRY(build(self, run));
    double *costs = PM_NEW(&scratch, double, 4 * (int64_t)model->n);
    PM_TRY(pm_arena_status(&scratch));
    PM_TRY(spread_unary(self, model->unary, costs));
    status = pm_reduction_warm_up(&self->cut, costs, run);
done:
    pm_arena_free(&scratch);
    return status;
}
