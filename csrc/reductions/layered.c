/* Node k - 1 of variable i says [x_i >= k], for k from 1. An edge's cell (k, l) joins node k - 1 of its first
 * end to node l - 1 of its second, and holds the table's second difference there. Every capacity is paid only
 * by labellings that pay at least as much in the model, so huge costs erase no small ones. */
#include "reductions/layered.h"

#include "reductions/reduction.h"

/* With the cut's workspace at its largest. */
enum { BYTES_PER_NODE = 100, BYTES_PER_SLOT = 64, BYTES_PER_LISTED_EDGE = 32 };

typedef struct {
    pm_reduction cut;
    int32_t depth;     /* nodes of a variable */
    double *shift;     /* n x (depth + 1): what the edges give their ends */
    double *row;       /* depth + 1: scratch while building */
    int32_t *diagonal; /* the values of l - k that some edge uses */
    int32_t n_diagonals;
} layers;

typedef struct {
    const pm_model *model;
    int64_t slot, first, second;
    double weight;
} edge;

/* A table repeats its last row and column for the labels that an end lacks. */
PM_INLINE double cost(const edge *self, int32_t a, int32_t b)
{
    const pm_model *model = self->model;
    bool own = model->table_start != NULL;
    a = PM_MIN(a, (own ? pm_label_count(model, self->first) : model->n_labels) - 1);
    b = PM_MIN(b, (own ? pm_label_count(model, self->second) : model->n_labels) - 1);
    return pm_weighted(self->weight, pm_pair_value(model, self->slot, self->second, a, b));
}

/* Minus the second difference; negative if the table is not convex there. */
PM_INLINE double curvature(const edge *self, int32_t k, int32_t l)
{
    double low = cost(self, k - 1, l - 1), high = cost(self, k, l);
    double below = cost(self, k, l - 1), above = cost(self, k - 1, l);
    double outer = k > l ? below : k < l ? above : PM_MAX(below, above);
    /* Forbidden pairs must reach out to the corner, and then one infinite arc at each step covers them. */
    if (outer == INFINITY) return low < INFINITY && high < INFINITY ? INFINITY : 0;
    if (low + high + below + above == INFINITY) return -1;
    double size = below + above - low - high;
    return fabs(size) <= 0x1p-50 * (fabs(low) + fabs(high) + fabs(below) + fabs(above)) ? 0 : size;
}

/* Marks the diagonals that an edge uses. A formula is the same all along each. */
static int survey_edge(const layers *self, const edge *one, bool *used, pm_layered_refusal *refusal,
                       pm_run *run)
{
    bool formula = one->model->kind != PM_TABLE;
    for (int32_t k = 0; k <= self->depth; k++)
        if (cost(one, k, k) == INFINITY)
            return *refusal = (pm_layered_refusal){one->slot, k, k, true, 0}, PM_BAD_INPUT;
    for (int32_t k = 1; k <= self->depth; k++) {
        if ((one->slot + k) % 256 == 0 && pm_poll(run) != PM_OK) return PM_STOPPED;
        for (int32_t l = 1; l <= (formula && k > 1 ? 1 : self->depth); l++) {
            double size = curvature(one, k, l);
            if (size < 0) return *refusal = (pm_layered_refusal){one->slot, k, l, false, 0}, PM_BAD_INPUT;
            used[l - k] |= size > 0;
        }
    }
    return PM_OK;
}

static int survey(layers *self, pm_layered_refusal *refusal, pm_run *run)
{
    const pm_model *model = self->cut.base.model;
    bool *used = PM_NEW(&self->cut.base.arena, bool, 2 * self->depth), judged[3] = {false, false, false};
    self->diagonal = PM_NEW(&self->cut.base.arena, int32_t, 2 * self->depth);
    int status;
    PM_TRY(pm_arena_status(&self->cut.base.arena));
    used += self->depth, used[0] = true;
    for (int64_t s = 0, n_spans = pm_span_count(model); s < n_spans; s++) {
        pm_span span = pm_span_at(model, s);
        for (int64_t t = 0; t < span.count; t++) {
            double weight = model->weights[span.slot + t];
            int sort = weight < 0 ? 1 : weight == INFINITY ? 2 : 0;
            if (weight == 0 || judged[sort]) continue;
            edge one = {model, span.slot + t, span.first + t, span.second + t,
                        sort == 2 ? weight : 1 - 2 * sort};
            PM_TRY(survey_edge(self, &one, used, refusal, run));
            judged[sort] = !model->table_start;
        }
    }
    for (int32_t d = 1 - self->depth; d < self->depth; d++)
        if (used[d]) self->diagonal[self->n_diagonals++] = d;
done:
    return status;
}

/* The first n x depth slots are the chains within variables. Then come, for each offset of a grid and each
 * diagonal, one slot for every node; a graph is laid out as if its edges were the pixels of one offset. */
static void add_edge(layers *self, const edge *one, pm_sum *constant)
{
    const pm_model *model = one->model;
    pm_reduction *cut = &self->cut;
    int64_t depth = self->depth, width = model->edges ? model->n_slots : model->n;
    double *first = self->shift + one->first * (depth + 1), *second = self->shift + one->second * (depth + 1);
    double first_total = 0, second_total = 0;
    pm_sum_add(constant, cost(one, 0, 0));
    for (int32_t d = 0; d < self->n_diagonals; d++) {
        int32_t gap = self->diagonal[d];
        int64_t start =
            (model->n + (one->slot / width * self->n_diagonals + d) * width + one->slot % width) * depth - 1;
        for (int32_t k = PM_MAX(1, 1 - gap); k <= PM_MIN(depth, depth - gap); k++) {
            if (cut->edges)
                cut->edges[2 * (start + k)] = (int32_t)(one->first * depth + k - 1),
                                        cut->edges[2 * (start + k) + 1] =
                                            (int32_t)(one->second * depth + k + gap - 1);
            if (gap) {
                double size = curvature(one, k, k + gap);
                (gap > 0 ? cut->forward : cut->backward)[start + k] = PM_MAX(size, 0);
                continue;
            }
            double now = cost(one, k - 1, k - 1), both = cost(one, k, k) - now;
            double first_alone = cost(one, k, k - 1) - now, second_alone = cost(one, k - 1, k) - now;
            double first_step = PM_CLIP(both / 2, both - second_alone, first_alone);
            double second_step = PM_CLIP(both / 2, both - first_alone, second_alone);
            cut->backward[start + k] = first_alone - first_step,
                                  cut->forward[start + k] = second_alone - second_step;
            first[k] += first_total += first_step, second[k] += second_total += second_step;
        }
    }
}

static int build(layers *self, double max_bytes, pm_layered_refusal *refusal, pm_run *run)
{
    pm_reduction *cut = &self->cut;
    const pm_model *model = cut->base.model;
    int64_t depth = self->depth = PM_MAX(model->n_labels - 1, 1), n_nodes = model->n * depth;
    int status;
    PM_TRY(survey(self, refusal, run));
    double n_slots = (double)n_nodes + (double)model->n_slots * (double)depth * self->n_diagonals;
    refusal->n_bytes = (double)n_nodes * BYTES_PER_NODE +
                       n_slots * (BYTES_PER_SLOT + (model->edges ? BYTES_PER_LISTED_EDGE : 0));
    if (refusal->n_bytes > max_bytes) return PM_TOO_LARGE;

    int32_t n_steps = model->edges ? 1 : 1 + model->n_offsets * self->n_diagonals;
    int64_t *steps = PM_NEW(&cut->base.arena, int64_t, n_steps);
    self->shift = PM_NEW(&cut->base.arena, double, n_nodes + model->n);
    self->row = PM_NEW(&cut->base.arena, double, depth + 1);
    PM_TRY(pm_reduction_allocate(cut, (int64_t)n_slots));
    steps[0] = 1;
    for (int32_t b = 1; b < n_steps; b++)
        steps[b] = pm_flat_step(model, (b - 1) / self->n_diagonals) * depth +
                   self->diagonal[(b - 1) % self->n_diagonals];
    /* A listed slot that stays empty still needs two different ends. */
    for (int64_t e = 0; cut->edges && e < cut->n_slots; e++)
        cut->edges[2 * e] = (int32_t)(e % n_nodes), cut->edges[2 * e + 1] = (int32_t)((e + 1) % n_nodes);
    for (int64_t v = 0; v < n_nodes; v++) cut->forward[v] = (v + 1) % depth ? INFINITY : 0;
    pm_sum constant = {0, 0};
    for (int64_t s = 0, n_spans = pm_span_count(model), due = 0; s < n_spans; s++) {
        pm_span span = pm_span_at(model, s);
        for (int64_t t = 0; t < span.count; t++) {
            edge one = {model, span.slot + t, span.first + t, span.second + t, model->weights[span.slot + t]};
            if (one.weight != 0) add_edge(self, &one, &constant);
            if ((due += depth * self->n_diagonals) < PM_BLOCK) continue;
            due = 0;
            PM_TRY(pm_poll(run));
        }
    }
    cut->constant = pm_sum_value(constant);
    status = pm_reduction_connect(cut, n_nodes, n_steps, steps);
done:
    return status;
}

/* Splits each variable's costs, above their least, into a part that only rises on the way out from the best
 * label, whose steps go to the nodes, and the rest, which goes to the chain. Gives the sum of the least. */
static double spread_unary(const layers *self, const double *unary, double *row, double *costs,
                           double *backward, double *magnitude)
{
    const pm_model *model = self->cut.base.model;
    int64_t depth = self->depth;
    pm_sum total = {self->cut.constant, 0};
    *magnitude = fabs(self->cut.constant);
    for (int64_t i = 0; i < model->n; i++, costs += 2 * depth, backward += depth) {
        int64_t best = 0;
        for (int64_t k = 0; k <= depth; k++) {
            row[k] = k < model->n_labels ? unary[i * model->n_labels + k] + self->shift[i * (depth + 1) + k]
                                         : INFINITY;
            if (row[k] < row[best]) best = k;
        }
        if (row[best] == INFINITY) return INFINITY;
        pm_sum_add(&total, row[best]), *magnitude += fabs(row[best]);
        if (best > 0) backward[best - 1] = 0;
        for (int64_t up = 0; up < 2; up++) {
            int64_t inward = 1 - 2 * up, k = up * depth;
            for (double outer = row[k]; k != best; k += inward) {
                double inner = PM_MIN(outer, row[k + inward]);
                costs[2 * (k - up) + up] = outer > inner ? outer - inner : 0,
                                     costs[2 * (k - up) + 1 - up] = 0;
                if (k > 0) backward[k - 1] = row[k] > outer ? row[k] - outer : 0;
                outer = inner;
            }
        }
    }
    return pm_sum_value(total);
}

static void write_labels(const layers *self, const int16_t *side, int32_t *labels)
{
    for (int32_t i = 0; i < self->cut.base.model->n; i++) {
        labels[i] = 0;
        for (int32_t k = 0; k < self->depth; k++) labels[i] -= *side++;
    }
}

int pm_layered_solve(const pm_model *model, double max_bytes, int32_t *labels, pm_outcome *outcome,
                     pm_layered_refusal *refusal, pm_run *run)
{
    layers self = {.cut.base.model = model};
    pm_arena *arena = &self.cut.base.arena;
    pm_cut cut;
    double unary_size, cut_size;
    int status;
    PM_TRY(build(&self, max_bytes, refusal, run));
    double *costs = PM_NEW(arena, double, 2 * (int64_t)self.cut.network.n);
    PM_TRY(pm_cut_init(&cut, &self.cut.network, arena));
    double least = spread_unary(&self, model->unary, self.row, costs, self.cut.backward, &unary_size);
    PM_TRY(pm_cut_solve_cold(&cut, &self.cut.capacities, costs, outcome, &cut_size, run));
    write_labels(&self, cut.side, labels);
    *outcome = (pm_outcome){PM_KERNEL(run, pm_energy)(model, model->unary, labels), outcome->bound + least};
    pm_close_gap(outcome, unary_size + cut_size);
done:
    pm_arena_free(arena);
    return status;
}

/* The chains' capacities depend on the unary costs, so each thread has its own. */
typedef struct {
    pm_cut cut;
    pm_capacities capacities;
    double *backward, *costs, *row;
} workspace;

static void *open_workspace(const pm_plan *plan, pm_arena *arena)
{
    const layers *self = (const layers *)plan;
    const pm_network *network = &self->cut.network;
    workspace *space = PM_NEW(arena, workspace, 1);
    if (!space) return NULL;
    space->backward = PM_NEW(arena, double, self->cut.n_slots);
    space->costs = PM_NEW(arena, double, 2 * (int64_t)network->n);
    space->row = PM_NEW(arena, double, self->depth + 1);
    pm_capacities_init(&space->capacities, network, self->cut.forward, space->backward, arena);
    if (pm_cut_init(&space->cut, network, arena) != PM_OK) return NULL;
    memcpy(space->backward, self->cut.backward, (size_t)self->cut.n_slots * sizeof(double));
    return space;
}

static int solve_again(const pm_plan *plan, void *opened, const double *unary, int wanted, int32_t *labels,
                       pm_outcome *outcome, pm_run *run)
{
    const layers *self = (const layers *)plan;
    workspace *space = opened;
    double size, least = spread_unary(self, unary, space->row, space->costs, space->backward, &size);
    if (least == INFINITY) return PM_INFEASIBLE;
    int status;
    PM_TRY(pm_capacities_round(&space->capacities, &self->cut.network, self->cut.capacities.unit, run));
    PM_TRY(pm_reduction_recut(&self->cut, &space->cut, &space->capacities, space->costs, outcome, run));
    outcome->energy += least, outcome->bound += least;
    if (wanted & PM_WANT_LABELS) write_labels(self, space->cut.side, labels);
done:
    return status;
}

int pm_layered_plan(const pm_model *model, double max_bytes, pm_plan **plan, pm_layered_refusal *refusal,
                    pm_run *run)
{
    layers *self = pm_plan_new(model, sizeof *self);
    *plan = (pm_plan *)self;
    if (!self) return PM_NO_MEMORY;
    pm_arena scratch = {0};
    double size;
    int status;
    self->cut.base.open = open_workspace, self->cut.base.solve = solve_again;
    PM_TRY(build(self, max_bytes, refusal, run));
    double *costs = PM_NEW(&scratch, double, 2 * (int64_t)self->cut.network.n);
    PM_TRY(pm_arena_status(&scratch));
    spread_unary(self, model->unary, self->row, costs, self->cut.backward, &size);
    status = pm_reduction_warm_up(&self->cut, costs, run);
done:
    pm_arena_free(&scratch);
    return status;
}
