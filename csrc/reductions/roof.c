#include "reductions/roof.h"

#include "binary/bands.h"
#include "binary/terms.h"
#include "cut/kernels.h"
#include "reductions/complete.h"
#include "reductions/reduction.h"

enum { SOLVE_EFFORT = 120, DRAW_EFFORT = 28 };

/* A step of the finish costs as much as sweeping STEP_COST edges of a band, and a listed edge LIST_COST. */
enum { STEP_COST = 24, LIST_COST = 12, BAND_SWEEPS = 96, LIST_SWEEPS = 12 };

typedef struct {
    pm_plan base;
    pm_signed_graph graph;
    double *forward, *backward;
    double *shift; /* n x 2: what the edges give their ends */
    pm_sum constant;
    bool symmetric;
    double same, different; /* the table's two values, if it is symmetric */
    int16_t *flow;          /* of the unperturbed model; every draw starts from it */
} roof;

PM_INLINE double unary_cost(const pm_model *model, const double *unary, int64_t i, int label)
{
    return label < model->n_labels ? unary[i * model->n_labels + label] : INFINITY;
}

/* `flipped` if the model lists the head first. */
static int split_edge(roof *self, int64_t slot, int64_t flow, int64_t tail, int64_t head, bool flipped)
{
    const pm_model *model = self->base.model;
    double table[4], least = INFINITY;
    for (int k = 0; k < 4; k++) {
        int a = k / 2, b = k % 2;
        bool allowed =
            unary_cost(model, model->unary, tail, a) + unary_cost(model, model->unary, head, b) < INFINITY;
        table[k] = !allowed  ? INFINITY
                   : flipped ? pm_pair_cost(model, slot, tail, b, a)
                             : pm_pair_cost(model, slot, head, a, b);
        least = PM_MIN(least, table[k]);
    }
    if (least == INFINITY) return PM_INFEASIBLE;
    for (int k = 0; k < 4; k++) table[k] -= least;
    pm_sum_add(&self->constant, least);
    /* Every row and column then has a zero, so one of the two diagonals is zero. */
    pm_reduce_table(table, self->shift + 2 * tail, self->shift + 2 * head);
    int crossed = table[0] + table[3] > 0;
    self->graph.sign[flow] = crossed ? -INT16_MAX : INT16_MAX;
    (flipped ? self->backward : self->forward)[slot] = table[1 - crossed];
    (flipped ? self->forward : self->backward)[slot] = table[2 + crossed];
    return PM_OK;
}

/* The same, but quicker with one table that treats the two labels alike. */
PM_INLINE int add_edge(roof *self, int64_t slot, int64_t flow, int64_t tail, int64_t head, bool flipped)
{
    double weight = self->base.model->weights[slot];
    if (weight == 0) return PM_OK;
    const double *unary = self->base.model->unary;
    if (!self->symmetric ||
        weight + unary[2 * tail] + unary[2 * tail + 1] + unary[2 * head] + unary[2 * head + 1] == INFINITY)
        return split_edge(self, slot, flow, tail, head, flipped);
    double same = weight * self->same, different = weight * self->different;
    if (PM_MIN(same, different) != 0) pm_sum_add(&self->constant, PM_MIN(same, different));
    self->graph.sign[flow] = same > different ? -INT16_MAX : INT16_MAX;
    self->forward[slot] = self->backward[slot] = fabs(different - same);
    return PM_OK;
}

static void list_arcs(pm_signed_graph *graph)
{
    for (int32_t i = 0, count = 0; i < graph->network.n; graph->start[++i] = count)
        for (int32_t rank = 0, degree = pm_degree(&graph->network, i); rank < degree; rank++) {
            pm_arc_view arc = pm_arc_at(&graph->network, &graph->capacities, i, rank);
            if (arc.neighbour < 0 || arc.ahead + arc.back == 0) continue;
            bool crossed = graph->sign[arc.flow] < 0;
            pm_signed_arc made = {arc.neighbour, crossed,
                                  (uint32_t)(2 * arc.flow + !(arc.outgoing | crossed))};
            /* Assigning bit fields would read the fresh page first, and so fault it in twice. */
            memcpy(graph->arcs + count++, &made, sizeof made);
        }
}

static int build(roof *self, pm_run *run)
{
    pm_arena *arena = &self->base.arena;
    const pm_model *model = self->base.model = pm_as_grid(self->base.model, arena);
    pm_signed_graph *graph = &self->graph;
    const pm_network *network = &graph->network;
    int status;
    PM_TRY(pm_network_of_model(&graph->network, model, arena));
    if (network->n_flows > INT32_MAX / 2) return PM_TOO_LARGE;
    self->shift = PM_NEW(arena, double, 2 * (int64_t)model->n);
    self->forward = PM_NEW(arena, double, model->n_slots);
    self->backward = PM_NEW(arena, double, model->n_slots);
    graph->sign = PM_NEW(arena, int16_t, network->n_flows);
    graph->start = PM_NEW(arena, int32_t, (int64_t)model->n + 1);
    graph->arcs = PM_NEW(arena, pm_signed_arc, 2 * model->n_slots);
    pm_capacities_init(&graph->capacities, network, self->forward, self->backward, arena);
    PM_TRY(pm_arena_status(arena));
    if (!model->table_start && model->n_labels == 2) {
        self->same = pm_pair_value(model, 0, 0, 0, 0), self->different = pm_pair_value(model, 0, 0, 0, 1);
        self->symmetric = self->same == pm_pair_value(model, 0, 0, 1, 1) &&
                          self->different == pm_pair_value(model, 0, 0, 1, 0) &&
                          self->same + self->different < INFINITY;
    }
    for (int64_t e = 0; network->edges && e < network->n_flows; e++) {
        if (e % PM_BLOCK == 1) PM_TRY(pm_poll(run));
        PM_TRY(add_edge(self, e, e, network->edges[2 * e], network->edges[2 * e + 1], false));
    }
    for (int32_t d = 0; d < network->n_bands; d++) {
        pm_band band = network->bands[d];
        for (int64_t i = band.step; i < model->n; i++) {
            if (i % PM_BLOCK == 0) PM_TRY(pm_poll(run));
            PM_TRY(add_edge(self, band.slot + i, d * network->plane + i, i - band.step, i, band.flipped));
        }
    }
    list_arcs(graph);
done:
    return status;
}

typedef struct {
    pm_signed_flow flow;
    pm_completion completion;
    double *costs;
} workspace;

static void *open_workspace(const pm_plan *plan, pm_arena *arena)
{
    workspace *space = PM_NEW(arena, workspace, 1);
    if (!space) return NULL;
    pm_signed_flow_init(&space->flow, &((const roof *)plan)->graph, arena);
    pm_completion_init(&space->completion, &space->flow, arena);
    space->costs = PM_NEW(arena, double, 2 * (int64_t)plan->model->n);
    return arena->failed ? NULL : space;
}

static int shift_unary(const roof *self, const double *unary, double *costs)
{
    bool stuck = false;
    const pm_model *model = self->base.model;
    for (int64_t i = 0; i < model->n; i++, costs += 2) {
        for (int label = 0; label < 2; label++)
            costs[label] = unary_cost(model, unary, i, label) + self->shift[2 * i + label];
        stuck |= PM_MIN(costs[0], costs[1]) == INFINITY;
    }
    return stuck ? PM_INFEASIBLE : PM_OK;
}

/* Rounds of diffusion grow until the finish costs less than the next one would. */
static int maximise(workspace *space, double *bound, pm_run *run)
{
    const pm_network *network = &space->flow.graph->network;
    int64_t sweep_cost = network->n_flows * (network->edges ? LIST_COST : 1);
    int status = PM_OK;
    *bound = -INFINITY;
    for (int sweeps = network->edges ? LIST_SWEEPS : BAND_SWEEPS; *bound == -INFINITY; sweeps *= 4) {
        int64_t budget = 2 * sweeps * sweep_cost / STEP_COST + 4 * network->n_flows;
        if (4 * sweeps > PM_MOST_SWEEPS) budget = INT64_MAX;
        PM_TRY(PM_KERNEL(run, pm_signed_diffuse)(&space->flow, space->costs, sweeps, run));
        PM_TRY(pm_signed_finish(&space->flow, space->costs, budget, bound, run));
    }
done:
    return status;
}

/* Putting the labels that persist into any labelling never raises its energy. */
static int complete(workspace *space, bool started, bool drawing, int32_t *labels, pm_run *run)
{
    const int8_t *persistent = space->flow.labels;
    for (int64_t i = 0; i < space->flow.graph->network.n; i++)
        labels[i] = persistent[i] < 0 && started ? labels[i] : persistent[i];
    space->completion.labels = labels;
    int status;
    /* Noise leaves no ties. */
    if (!drawing) PM_TRY(pm_completion_break_ties(&space->completion, run));
    PM_TRY(pm_completion_guess(&space->completion, run));
    status =
        PM_KERNEL(run, pm_completion_improve)(&space->completion, drawing ? DRAW_EFFORT : SOLVE_EFFORT, run);
done:
    return status;
}

int pm_roof_solve(const pm_model *model, bool started, int32_t *labels, uint8_t *persistent,
                  pm_outcome *outcome, pm_run *run)
{
    roof self = {.base.model = model};
    pm_signed_graph *graph = &self.graph;
    double bound, size, magnitude;
    int status;
    PM_TRY(build(&self, run));
    workspace *space = open_workspace(&self.base, &self.base.arena);
    PM_TRY(pm_arena_status(&self.base.arena));
    PM_TRY(shift_unary(&self, model->unary, space->costs));
    double unit = pm_choose_unit(&graph->network, &graph->capacities, space->costs, 0);
    double cheapest = PM_KERNEL(run, pm_sum_cheapest)(space->costs, model->n, &size);
    PM_TRY(pm_capacities_round(&graph->capacities, &graph->network, unit, run));
    PM_TRY(maximise(space, &bound, run));
    magnitude = size + fabs(bound - cheapest);
    if (pm_erases_costs(space->flow.flow, graph->network.n_flows, unit, magnitude)) {
        memset(space->flow.flow, 0, (size_t)graph->network.n_flows * sizeof *space->flow.flow);
        PM_TRY(pm_signed_finish(&space->flow, space->costs, INT64_MAX, &bound, run));
        magnitude = size + fabs(bound - cheapest);
    }
    PM_TRY(complete(space, started, false, labels, run));
    for (int32_t i = 0; i < model->n; i++) persistent[i] = space->flow.labels[i] >= 0;
    double constant = pm_sum_value(self.constant);
    *outcome = (pm_outcome){PM_KERNEL(run, pm_energy)(model, model->unary, labels), bound + constant};
    pm_close_gap(outcome, magnitude + fabs(constant));
done:
    pm_arena_free(&self.base.arena);
    return status;
}

static int solve_again(const pm_plan *plan, void *opened, const double *unary, int wanted, int32_t *labels,
                       pm_outcome *outcome, pm_run *run)
{
    const roof *self = (const roof *)plan;
    workspace *space = opened;
    double bound;
    int status;
    PM_TRY(shift_unary(self, unary, space->costs));
    memcpy(space->flow.flow, self->flow, (size_t)self->graph.network.n_flows * sizeof *self->flow);
    PM_TRY(maximise(space, &bound, run));
    *outcome = (pm_outcome){INFINITY, bound + pm_sum_value(self->constant)};
    if (!(wanted & PM_WANT_LABELS)) goto done;
    PM_TRY(complete(space, false, true, labels, run));
    outcome->energy = PM_KERNEL(run, pm_energy)(plan->model, unary, labels);
done:
    return status;
}

int pm_roof_plan(const pm_model *model, pm_plan **plan, pm_run *run)
{
    roof *self = pm_plan_new(model, sizeof *self);
    *plan = (pm_plan *)self;
    if (!self) return PM_NO_MEMORY;
    pm_signed_graph *graph = &self->graph;
    pm_arena scratch = {0};
    double bound;
    int status;
    self->base.open = open_workspace, self->base.solve = solve_again;
    PM_TRY(build(self, run));
    workspace *space = open_workspace(&self->base, &scratch);
    self->flow = PM_NEW(&self->base.arena, int16_t, graph->network.n_flows);
    PM_TRY(space ? pm_arena_status(&self->base.arena) : PM_NO_MEMORY);
    PM_TRY(shift_unary(self, model->unary, space->costs));
    /* Larger flows would round away a noticeable share of the noise. */
    double unit = PM_MIN(pm_choose_unit(&graph->network, &graph->capacities, space->costs, 1.5), 4.0);
    PM_TRY(pm_capacities_round(&graph->capacities, &graph->network, unit, run));
    space->flow.flow = self->flow;
    status = maximise(space, &bound, run);
done:
    pm_arena_free(&scratch);
    return status;
}
