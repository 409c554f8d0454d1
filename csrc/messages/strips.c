/* The order for grids. One axis gives the columns, and the others together the rows. The columns are cut
 * into strips, one per lane, and each lane runs one row behind the lane before it. That is a raster scan in
 * which neighbours share a lane, except at the sides of the strips. PM_LANES strips make a panel, and each
 * panel is a track. A line is the blocks of one panel that hold the same rows. */
#include <stdlib.h>

#include "messages/wiring.h"

enum { STRIP_TARGET = 24, MOST_STEPS = 256, TASK_BLOCKS = 1 << 9 };
#define STEP_WORK 1e4

typedef struct {
    int axis;                                            /* of the columns */
    int32_t n_rows, n_columns, strip, n_panels, n_lines; /* the last in each panel */
    double cost;                                         /* +inf if too many lanes are empty */
} frame;

/* The way from a pixel to one of its neighbours. The opposite way has index ^ 1. */
typedef struct {
    int64_t slot, step; /* what to add to the pixel's index for the edge's slot, and for the neighbour */
    int32_t rows, columns;
    bool is_first;
} way;

/* A port that each line has, in some column of the strips and along some way. Panels are swept in order, so
 * an outer lane may need a stray port of its own, which is later where the rest are earlier or vice versa. */
typedef struct {
    int shift; /* the neighbour's lane, less this one */
    int first_lane, end_lane;
    bool later;
    /* Places within the line. A shared bundle is the earlier end's. */
    int32_t bundle, sources, exact_place;
} pattern;

typedef struct {
    const pm_wiring *wiring;
    frame frame;
    int32_t n_ways;
    way *ways;
    pattern *patterns;   /* by column of a strip, way and being stray */
    int32_t *first_port; /* by column of a strip, and then the end */
    int32_t bundles[2];  /* of a line, by being later */
    int32_t n_gathering, n_leaving, n_ring_lines;
} builder;

static bool fits_grid(const pm_model *model, const int32_t *offset)
{
    return abs(offset[0]) < model->shape[0] && abs(offset[1]) < model->shape[1] &&
           abs(offset[2]) < model->shape[2];
}

static frame frame_along(const pm_model *model, int axis, double work)
{
    frame self = {axis, model->n / model->shape[axis], model->shape[axis], .strip = 1, .n_panels = 1};
    for (const int32_t *offset = model->offsets; offset < model->offsets + 3 * model->n_offsets; offset += 3)
        if (fits_grid(model, offset)) self.strip = PM_MAX(self.strip, abs(offset[axis]) + 1);
    if (work >= PM_THREAD_WORK && self.n_rows >= 3 * PM_LANES && self.n_columns >= 4 * PM_LANES)
        self.n_panels = 2 * PM_CLIP(self.n_columns / (2 * PM_LANES * STRIP_TARGET), 1, PM_MAX_TRACKS / 2);
    self.strip = PM_MAX(self.strip, (int32_t)pm_ceil_div(self.n_columns, self.n_panels * PM_LANES));
    self.n_panels = (int32_t)pm_ceil_div(self.n_columns, (int64_t)self.strip * PM_LANES);
    int64_t n_lines = self.n_rows + PM_MIN(PM_LANES, pm_ceil_div(self.n_columns, self.strip)) - 1;
    double n_places = (double)self.n_panels * (double)n_lines * self.strip * PM_LANES;
    self.n_lines = (int32_t)PM_MIN(n_lines, INT32_MAX);
    /* Sides cost time, as do reading the model across its rows and doing without threads. */
    self.cost = n_places * (1 + 1.0 / self.strip) * (1 + 0.1 * (2 - axis)) *
                (work >= PM_THREAD_WORK && self.n_panels == 1 ? 1.5 : 1);
    if (n_places > PM_MIN(2.0 * model->n, INT32_MAX)) self.cost = INFINITY;
    return self;
}

static int64_t axis_step(const pm_model *model, int axis)
{
    return axis == 2 ? 1 : axis == 1 ? model->shape[2] : (int64_t)model->shape[1] * model->shape[2];
}

/* Of the two axes that make the rows, the one that varies slowest or fastest. */
PM_INLINE int slow_axis(const frame *self) { return self->axis == 0; }
PM_INLINE int fast_axis(const frame *self) { return self->axis == 2 ? 1 : 2; }

static void list_ways(builder *self)
{
    const pm_model *model = self->wiring->network->model;
    int fast = fast_axis(&self->frame);
    for (int64_t d = 0; d < model->n_offsets; d++) {
        const int32_t *offset = model->offsets + 3 * d;
        if (!fits_grid(model, offset)) continue;
        int64_t step = offset[0] * axis_step(model, 0) + offset[1] * axis_step(model, 1) + offset[2];
        int32_t rows = offset[slow_axis(&self->frame)] * model->shape[fast] + offset[fast],
                columns = offset[self->frame.axis];
        self->ways[self->n_ways++] = (way){d * model->n, step, rows, columns, true};
        self->ways[self->n_ways++] = (way){d * model->n - step, -step, -rows, -columns, false};
    }
}

PM_INLINE pattern *pattern_at(const builder *self, int64_t column, int32_t way_index, int stray)
{
    return self->patterns + (column * self->n_ways + way_index) * 2 + stray;
}

PM_INLINE int outer_lane(int shift) { return shift > 0 ? PM_LANES - 1 : 0; }

static pattern make_pattern(builder *self, int32_t column, const way *along, int stray)
{
    int32_t target = column + along->columns;
    int shift = target < 0 ? -1 : target >= self->frame.strip, outer = outer_lane(shift);
    bool onward = along->rows ? along->rows > 0 : along->columns > 0;
    bool strays = shift && (shift > 0) != onward,
         crosses = shift && self->frame.n_panels > 1 && strays == stray;
    if (stray && !crosses) return (pattern){0};
    pattern made = {shift, stray ? outer : shift < 0 && !crosses,
                    stray ? outer + 1 : PM_LANES - (shift > 0 && !crosses), onward != stray,
                    .exact_place = -1};
    if (made.later || shift) made.bundle = self->bundles[made.later]++;
    if (shift) made.sources = self->n_gathering++;
    if (made.later && crosses) made.exact_place = self->n_leaving++;
    return made;
}

/* Gives the most lines by which an edge between panels is ahead in the first of them. */
static int32_t make_patterns(builder *self)
{
    int32_t n_ports = 0, lag = 0;
    for (int32_t column = 0; column < self->frame.strip; self->first_port[++column] = n_ports)
        for (int32_t w = 0; w < 2 * self->n_ways; w++) {
            const way *along = &self->ways[w / 2];
            pattern *made = pattern_at(self, column, w / 2, w % 2);
            *made = make_pattern(self, column, along, w % 2);
            n_ports += made->end_lane > 0;
            self->n_ring_lines = PM_MAX(self->n_ring_lines, PM_MIN(along->rows + 2, self->frame.n_lines));
            if (along->columns < 0) lag = PM_MAX(lag, along->rows);
        }
    return lag + PM_LANES - 1;
}

/* Lines are numbered through all panels. */
PM_INLINE int32_t bundle_at(const builder *self, int64_t line, const pattern *of)
{
    int64_t n_lines = (int64_t)self->frame.n_panels * self->frame.n_lines;
    return (int32_t)(1 + (of->later ? 0 : n_lines * self->bundles[1]) + line * self->bundles[of->later] +
                     of->bundle);
}

/* A bundle that stays within its panel takes its turn in a ring of places; the others get their own. */
static int32_t exact_place_at(const builder *self, int64_t line, int64_t ring_line, const pattern *of)
{
    if (of->exact_place < 0) return (int32_t)(1 + ring_line * self->bundles[1] + of->bundle);
    return (int32_t)(1 + (int64_t)self->frame.n_panels * self->n_ring_lines * self->bundles[1] +
                     line * self->n_leaving + of->exact_place);
}

/* Makes a port and counts its edges in `degrees`. False if it would have none. */
static bool wire_port(const builder *self, int64_t line, int32_t column, int32_t w, int stray, pm_port *port,
                      int32_t *degrees)
{
    const pm_network *network = self->wiring->network;
    const pm_model *model = network->model;
    const way along = self->ways[w];
    const pattern own = *pattern_at(self, column, w, stray);
    const int32_t *variables = network->variables + (line * self->frame.strip + column) * PM_LANES;
    double weights[PM_LANES] = {0};
    int count = 0;
    for (int l = own.first_lane; l < own.end_lane; l++) {
        bool inside = variables[l] >= 0 && (uint64_t)(variables[l] + along.step) < (uint64_t)model->n;
        weights[l] = inside ? model->weights[along.slot + variables[l]] : 0;
    }
    for (int l = 0; l < PM_LANES; l++) degrees[l] += weights[l] != 0, count += weights[l] != 0;
    if (!count) return false;

    int64_t row = (int64_t)model->n_labels * PM_LANES, other_line = line + along.rows + own.shift;
    int32_t other_column = column + along.columns - own.shift * self->frame.strip;
    const pattern *other = pattern_at(self, other_column, w ^ 1, 0);
    bool owned = own.later || own.shift;
    int32_t bundle = owned ? bundle_at(self, line, &own) : bundle_at(self, other_line, other);
    *port = (pm_port){bundle * row, pm_shared_table(self->wiring, along.is_first), bundle, {0}};
    if (network->form == PM_FORM_OWN) {
        port->table = (port - network->ports) * row * model->n_labels;
        for (int l = 0; l < PM_LANES; l++) {
            pm_link link = {(int32_t)(variables[l] + along.step), (uint32_t)(along.slot + variables[l]),
                            along.is_first};
            if (weights[l] != 0) pm_wire_own_table(network, variables[l], l, link, port->table);
        }
    }
    if (!owned) return true;
    float *restrict rounded = (float *)network->weights + bundle * PM_LANES;
    for (int l = 0; l < PM_LANES; l++) rounded[l] = pm_rounded(weights[l]);
    for (int l = 0; network->ends && l < PM_LANES; l++)
        network->ends[bundle * PM_LANES + l] =
            weights[l] != 0 ? (int32_t)(2 * (along.slot + variables[l]) + (along.is_first == own.later)) : -1;
    if (!own.shift) return true;

    port->sources = (int32_t)(1 + line * self->n_gathering + own.sources);
    int32_t *sources = network->sources + port->sources * PM_LANES;
    int outer = outer_lane(own.shift);
    for (int l = 0; l < PM_LANES; l++)
        if (weights[l] != 0 && l != outer)
            sources[l] = bundle_at(self, other_line, other) * PM_LANES + l + own.shift;
    other_line += own.shift * (self->frame.n_lines - PM_LANES);
    if (weights[outer] != 0)
        sources[outer] = bundle_at(self, other_line, other + stray) * PM_LANES + outer_lane(-own.shift);
    return true;
}

static void wire_line(const builder *self, int64_t line)
{
    const pm_network *network = self->wiring->network;
    const pm_model *model = network->model;
    const frame *frame = &self->frame;
    int64_t panel = line / frame->n_lines, time = line % frame->n_lines, strip = frame->strip;
    int64_t ring_line = panel * self->n_ring_lines + time % self->n_ring_lines,
            across = axis_step(model, frame->axis);
    int32_t *variables = network->variables + line * strip * PM_LANES,
            length = model->shape[fast_axis(frame)];
    for (int l = 0; l < PM_LANES; l++) {
        int32_t row = (int32_t)time - l;
        int64_t first = (panel * PM_LANES + l) * strip,
                count = row >= 0 && row < frame->n_rows ? frame->n_columns - first : 0;
        int64_t start = row / length * axis_step(model, slow_axis(frame)) +
                        row % length * axis_step(model, fast_axis(frame));
        for (int64_t t = 0; t < strip; t++)
            variables[t * PM_LANES + l] = t < count ? (int32_t)(start + (first + t) * across) : -1;
    }
    for (int32_t column = 0; column < strip; column++) {
        int64_t b = line * strip + column, first = line * self->first_port[strip] + self->first_port[column];
        int32_t degrees[2][PM_LANES] = {{0}}, counts[2] = {0};
        for (int later = 1; later >= 0; later--)
            for (int32_t w = 0; w < 2 * self->n_ways; w++) {
                const pattern *own = pattern_at(self, column, w / 2, w % 2);
                if (!own->end_lane || own->later != later) continue;
                pm_port *port = network->ports + first + counts[0] + counts[1];
                counts[later] += wire_port(self, line, column, w / 2, w % 2, port, degrees[later]);
                if (later)
                    network->exact_place[bundle_at(self, line, own)] =
                        exact_place_at(self, line, ring_line, own);
            }
        network->blocks[b] = (pm_block_info){first, counts[1], counts[0], model->n_labels};
        for (int l = 0; l < PM_LANES; l++)
            network->shares[b * PM_LANES + l] = pm_share(self->wiring, degrees[1][l], degrees[0][l]);
    }
}

PM_INLINE int64_t task_lines(const frame *self) { return pm_ceil_div(TASK_BLOCKS, self->strip); }

static int wire_lines(void *argument, int64_t task, pm_run *run)
{
    const builder *self = argument;
    int64_t first = task * task_lines(&self->frame),
            n_lines = (int64_t)self->frame.n_panels * self->frame.n_lines;
    for (int64_t line = first; line < PM_MIN(first + task_lines(&self->frame), n_lines); line++)
        wire_line(self, line);
    return pm_poll(run);
}

int pm_wire_strips(const pm_wiring *wiring, bool *fitted, pm_run *run)
{
    pm_network *network = wiring->network;
    const pm_model *model = network->model;
    builder self = {.wiring = wiring, .frame.cost = INFINITY};
    for (int axis = 0; axis < 3; axis++) {
        frame other = frame_along(model, axis, network->work);
        if (other.cost < self.frame.cost) self.frame = other;
    }
    if (!(*fitted = self.frame.cost < INFINITY)) return PM_OK;

    pm_arena arena = {0};
    int64_t strip = self.frame.strip, n_panels = self.frame.n_panels, n_lines = n_panels * self.frame.n_lines;
    self.ways = PM_NEW(&arena, way, 2 * (int64_t)model->n_offsets);
    self.patterns = PM_NEW(&arena, pattern, 4 * strip * model->n_offsets);
    self.first_port = PM_NEW(&arena, int32_t, strip + 1);
    int status;
    PM_TRY(pm_arena_status(&arena));
    list_ways(&self);
    int32_t lag = make_patterns(&self),
            n_steps = n_panels > 1
                          ? (int32_t)PM_CLIP(network->work / (double)n_panels / STEP_WORK, 1, MOST_STEPS)
                          : 1;
    int64_t step_lines = pm_ceil_div(self.frame.n_lines, n_steps), n_ports = n_lines * self.first_port[strip];
    network->schedule = (pm_schedule){(int32_t)n_panels,
                                      1,
                                      PM_NEW(wiring->arena, int32_t, n_panels + 1),
                                      (int32_t)pm_ceil_div(self.frame.n_lines, step_lines),
                                      (int32_t)(step_lines * strip),
                                      (int32_t)pm_ceil_div(lag, step_lines)};
    network->n_blocks = (int32_t)(n_lines * strip);
    network->n_bundles = 1 + n_lines * (self.bundles[0] + self.bundles[1]);
    network->n_source_rows = 1 + n_lines * self.n_gathering;
    network->n_exact_places = 1 + n_panels * self.n_ring_lines * self.bundles[1] + n_lines * self.n_leaving;
    network->variables = PM_NEW(wiring->arena, int32_t, n_lines * strip * PM_LANES);
    network->blocks = PM_NEW(wiring->arena, pm_block_info, network->n_blocks);
    PM_TRY(pm_wire_allocate(wiring, n_ports, n_ports * PM_LANES * model->n_labels * model->n_labels,
                            1 + n_lines * self.bundles[1]));
    for (int64_t p = 0; p <= n_panels; p++)
        network->schedule.segment_start[p] = (int32_t)(p * self.frame.n_lines * strip);
    status =
        pm_parallel_on(run, (int)n_panels, pm_ceil_div(n_lines, task_lines(&self.frame)), wire_lines, &self);
done:
    pm_arena_free(&arena);
    return status;
}
