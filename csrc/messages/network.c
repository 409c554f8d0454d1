/* Chooses a layout and wires its blocks together. */
#include "messages/network.h"

#include "base/elementary.h"

enum {
    LEAST_WIDE = 256,     /* variables */
    MOST_GATHERED = 12,   /* labels; with more, filling the lanes with labels beats gathering */
    MOST_INTERLEAVED = 8, /* labels of a table per lane */
    LONGEST_SLOPE_BAND = 6,
    LONGEST_PARABOLA_BAND = 40
};
#define LEAST_FILL 0.35

typedef struct {
    pm_network *network;
    pm_survey survey;
    int algorithm;
    pm_adjacency adjacency; /* empty for strips, which find their neighbours by arithmetic */
    int32_t *places;
    int32_t *edge_of_slot;  /* an index into `ends` */
    int64_t *first_message; /* by bundle */
    uint8_t *bundle_sizes;
    /* By segment: its first bundle, and the most bundles made while one of its own waited to be read. */
    int64_t first_bundle[PM_MAX_SEGMENTS + 1], lifetimes[PM_MAX_SEGMENTS];
    int64_t n_ports, n_bundles, n_gathered, message_size, table_size;
} builder;

/* Up to one edge for each lane of a block; a neighbour of -1 is none. */
typedef struct {
    pm_link links[PM_LANES];
    int count;
} row;

typedef struct {
    int32_t block, direction;
    bool later;
    int64_t used[PM_LANES];
} row_cursor;

PM_INLINE bool leads(const builder *self, const row_cursor *cursor, int32_t neighbour)
{
    return (self->places[neighbour] > self->network->layout.width * (cursor->block + 1) - 1) == cursor->later;
}

static void next_grid_row(const builder *self, row_cursor *cursor, row *next)
{
    const pm_model *model = self->network->model;
    const int32_t *variables = self->network->variables + (int64_t)cursor->block * PM_LANES;
    for (; !next->count && cursor->direction < 2 * model->n_offsets; cursor->direction++) {
        int64_t d = cursor->direction / 2;
        bool is_first = cursor->direction % 2;
        const int32_t *offset = model->offsets + 3 * d;
        int64_t step = ((int64_t)offset[0] * model->shape[1] + offset[1]) * model->shape[2] + offset[2];
        /* Pixels are swept in the order of their indices, except from an outer lane into another panel. */
        bool expected = ((step > 0) == is_first) == cursor->later;
        for (int l = 0; l < PM_LANES; l++) next->links[l].neighbour = -1;
        for (int l = 0; l < PM_LANES; l += expected ? 1 : PM_LANES - 1) {
            int64_t i = variables[l], j = is_first ? i + step : i - step,
                    slot = d * model->n + (is_first ? i : j);
            if (i < 0 || j < 0 || j >= model->n) continue;
            if (l % (PM_LANES - 1) == 0 && !leads(self, cursor, (int32_t)j)) continue;
            if (model->weights[slot] == 0) continue;
            next->links[l] = (pm_link){(int32_t)j, (uint32_t)slot, is_first}, next->count++;
        }
    }
}

static bool next_row(const builder *self, row_cursor *cursor, row *next)
{
    next->count = 0;
    if (!self->adjacency.start) next_grid_row(self, cursor, next);
    for (int l = 0, width = self->network->layout.width; self->adjacency.start && l < width; l++) {
        int32_t i = self->network->variables[(int64_t)cursor->block * width + l];
        next->links[l].neighbour = -1;
        while (i >= 0 && self->adjacency.start[i] + cursor->used[l] < self->adjacency.start[i + 1]) {
            pm_link link = self->adjacency.links[self->adjacency.start[i] + cursor->used[l]++];
            if (!leads(self, cursor, link.neighbour)) continue;
            next->links[l] = link, next->count++;
            break;
        }
    }
    return next->count > 0;
}

static int32_t labels_of(const pm_network *network, int32_t i)
{
    bool own = network->layout.width == 1 && network->form == PM_FORM_OWN;
    return own ? pm_label_count(network->model, i) : network->model->n_labels;
}

PM_INLINE void store(const pm_network *network, void *array, int64_t at, double value)
{
    /* A tiny weight must not pass for an absent edge. */
    if (network->layout.width == 1)
        ((double *)array)[at] = value;
    else
        ((float *)array)[at] = (float)(value != 0 && fabs(value) < 1e-36 ? copysign(1e-36, value) : value);
}

static double lifted(const pm_network *network, double cost)
{
    return network->ring == PM_RING_PRODUCT ? pm_exp(-cost) : cost;
}

static void fill_own_table(const pm_network *network, int32_t i, int lane, pm_link link, const pm_port *port)
{
    const pm_model *model = network->model;
    for (int64_t a = 0; a < pm_label_count(model, i); a++)
        for (int32_t b = 0; b < pm_label_count(model, link.neighbour); b++)
            store(network, network->tables,
                  port->table + (a * port->far_labels + b) * network->layout.width + lane,
                  lifted(network, pm_link_cost(model, i, link, (int32_t)a, b)));
}

/* The bundle whose edges are exactly those of the row, lane for lane; or -1. */
static int32_t matching_bundle(const builder *self, const row *edges)
{
    int32_t width = self->network->layout.width, start = -1;
    for (int l = 0; l < width; l++) {
        if (edges->links[l].neighbour < 0) continue;
        int32_t own = self->edge_of_slot[edges->links[l].slot] - l;
        if (start >= 0 ? own != start : own < 0 || own % width) return -1;
        start = own;
    }
    return self->bundle_sizes[start / width] == edges->count ? start / width : -1;
}

/* Counts what the port needs, and makes it if the arrays exist. */
static void add_port(builder *self, int32_t block, bool later, const row *edges)
{
    pm_network *network = self->network;
    int64_t width = network->layout.width, k = network->model->n_labels;
    int32_t near = network->blocks[block].n_labels, far = labels_of(network, edges->links[0].neighbour);
    pm_port port = {self->message_size, self->table_size, (int32_t)self->n_bundles, far, false};
    if (network->form == PM_FORM_OWN) self->table_size += near * width * far;
    if (later) self->n_bundles++, self->message_size += PM_MAX(near, far) * width;
    self->n_ports++;
    if (!network->ports) return;

    if (later) {
        self->first_message[port.bundle] = port.message;
        self->bundle_sizes[port.bundle] = (uint8_t)edges->count;
    } else if ((port.bundle = matching_bundle(self, edges)) >= 0) {
        port.message = self->first_message[port.bundle];
    } else {
        port.is_gathered = true, port.bundle = (int32_t)self->n_gathered++;
    }
    for (int l = 0; l < width; l++) {
        pm_link link = edges->links[l];
        int64_t at = port.bundle * width + l;
        bool present = link.neighbour >= 0;
        if (later && network->ends)
            network->ends[at] = present ? (int32_t)(2u * link.slot + link.is_first) : -1;
        if (port.is_gathered) network->gathered[at] = present ? self->edge_of_slot[link.slot] : -1;
        if (!present) continue;
        if (later) {
            self->edge_of_slot[link.slot] = (int32_t)at;
            store(network, network->weights, at, network->model->weights[link.slot]);
        }
        if (network->form == PM_FORM_OWN)
            fill_own_table(network, network->variables[block * width + l], l, link, &port);
        else
            port.table = link.is_first || self->survey.symmetric ? 0 : k * k;
    }
    network->ports[self->n_ports - 1] = port;
}

static int segment_of(const pm_layout *layout, int32_t block, int segment)
{
    while (block < layout->segment_start[segment]) segment--;
    return segment;
}

static int step_of(const pm_layout *layout, int segment, int32_t block)
{
    int32_t first = layout->segment_start[segment];
    return (int)((int64_t)(block - first) * PM_STEPS / (layout->segment_start[segment + 1] - first));
}

/* Notes what the edges to earlier blocks mean for threads, and how long their bundles stay in use. */
static void note_dependencies(builder *self, int segment, int32_t block, const row *edges)
{
    pm_network *network = self->network;
    const pm_layout *layout = &network->layout;
    int32_t width = layout->width;
    for (int l = 0; l < width; l++) {
        if (edges->links[l].neighbour < 0) continue;
        int32_t edge = self->edge_of_slot[edges->links[l].slot], bundle = width == 1 ? edge : edge / PM_LANES;
        if (bundle >= self->first_bundle[segment]) {
            self->lifetimes[segment] = PM_MAX(self->lifetimes[segment], self->n_bundles - bundle);
            if (!network->ports[self->n_ports - 1].is_gathered) return;
            continue;
        }
        int32_t place = self->places[edges->links[l].neighbour];
        if (width > 1) network->exact_place[bundle] = -1;
        int other = segment_of(layout, place / width, segment);
        int own_step = step_of(layout, segment, block), other_step = step_of(layout, other, place / width);
        uint8_t *forward = pm_needs(network, false, segment, own_step) + other;
        uint8_t *backward = pm_needs(network, true, other, other_step) + segment;
        *forward = (uint8_t)PM_MAX(*forward, other_step + 1);
        *backward = (uint8_t)PM_MAX(*backward, PM_STEPS - own_step);
    }
}

/* Bundles that stay within their segment take turns in a ring of places; the others get their own. */
static void place_exact_messages(pm_network *network, int64_t first, int64_t last, int64_t ring_size)
{
    int64_t ring = network->n_exact_places;
    network->n_exact_places += ring_size;
    for (int64_t b = first; b < last; b++)
        network->exact_place[b] =
            (int32_t)(network->exact_place[b] < 0 ? network->n_exact_places++ : ring + b % ring_size);
}

/* TRW-S divides a belief among the chains through its variable. Rounded down, the shares never exceed 1. */
static float share_of(const builder *self, int32_t n_later, int32_t n_earlier)
{
    int32_t n_chains = PM_MAX(n_later, n_earlier);
    if (self->algorithm != PM_TRWS || self->network->layout.is_forest || n_chains == 0) return 1;
    float share = 1 / (float)n_chains;
    return (double)share * n_chains > 1 ? pm_bits_float(pm_float_bits(share) - 1) : share;
}

static int wire(builder *self, pm_run *run)
{
    pm_network *network = self->network;
    const pm_layout *layout = &network->layout;
    int64_t width = layout->width;
    self->n_ports = self->n_bundles = self->n_gathered = self->message_size = self->table_size = 0;
    for (int segment = 0; segment < layout->n_segments; segment++) {
        for (int32_t b = layout->segment_start[segment]; b < layout->segment_start[segment + 1]; b++) {
            pm_block_info *block = &network->blocks[b];
            *block = (pm_block_info){self->n_ports, 0, 0, labels_of(network, network->variables[b * width])};
            int32_t degrees[2][PM_LANES] = {{0}};
            for (int later = 1; later >= 0; later--) {
                row_cursor cursor = {.block = b, .later = later};
                for (row edges; next_row(self, &cursor, &edges);
                     ++*(later ? &block->n_later : &block->n_earlier)) {
                    add_port(self, b, later, &edges);
                    for (int l = 0; l < width; l++) degrees[later][l] += edges.links[l].neighbour >= 0;
                    if (!later && network->ports) note_dependencies(self, segment, b, &edges);
                }
            }
            for (int l = 0; network->ports && l < width; l++)
                network->shares[b * width + l] = share_of(self, degrees[1][l], degrees[0][l]);
            if (b % 64 == 63 && pm_poll(run) != PM_OK) return PM_STOPPED;
        }
        self->first_bundle[segment + 1] = self->n_bundles;
    }
    for (int s = 0; network->ports && width > 1 && s < layout->n_segments; s++)
        place_exact_messages(network, self->first_bundle[s], self->first_bundle[s + 1],
                             self->lifetimes[s] + 1);
    return PM_OK;
}

static int32_t reach_of(const pm_model *model)
{
    int32_t reach = 1;
    double cap = model->kind == PM_POTTS ? 1 : model->cap;
    while (reach < model->n_labels && pm_pair_value(model, 0, 0, 0, reach) < cap) reach++;
    return model->n_labels == 2 ? 1 : reach;
}

static void choose_arithmetic(builder *self, int32_t width, bool mixed_directions)
{
    pm_network *network = self->network;
    const pm_model *model = network->model;
    const pm_survey *survey = &self->survey;
    bool no_underflow = survey->high - survey->low < (width == 1 ? 600 : 60);
    network->ring = self->algorithm != PM_SUM_PRODUCT ? PM_RING_MIN
                    : no_underflow                    ? PM_RING_PRODUCT
                                                      : PM_RING_LOG;
    double per_label = 1 + network->reach / 4.0;
    network->form = PM_FORM_BAND;
    if (model->kind == PM_TABLE) {
        bool own = model->table_start || (mixed_directions && !survey->symmetric);
        network->form = own ? PM_FORM_OWN : isnan(survey->weight) ? PM_FORM_SCALED : PM_FORM_COMMON;
        per_label = 1 + survey->table_size / (double)PM_MAX(survey->n_edges, 1) / model->n_labels / 4;
    } else if (model->kind == PM_LINEAR && network->reach > LONGEST_SLOPE_BAND) {
        network->form = PM_FORM_SLOPE, per_label = 3;
    } else if (model->kind == PM_QUADRATIC && network->reach > LONGEST_PARABOLA_BAND &&
               network->ring == PM_RING_MIN && (survey->attractive || network->reach == model->n_labels)) {
        network->form = PM_FORM_PARABOLA, per_label = 12;
    }
    per_label *= network->ring == PM_RING_MIN ? 1 : network->ring == PM_RING_PRODUCT ? 3 : 10;
    network->work =
        (double)survey->n_edges * (per_label * model->n_labels + (width == 1 ? 16 : 1)) + model->n;
}

/* Counts the ports of the layout whose places have just been chosen, or gives an upper limit. */
static int measure(builder *self, pm_arena *arena, pm_run *run)
{
    pm_network *network = self->network;
    int64_t n_places = (int64_t)network->layout.n_blocks * network->layout.width;
    network->variables = PM_NEW(arena, int32_t, n_places);
    network->blocks = PM_NEW(arena, pm_block_info, network->layout.n_blocks);
    if (arena->failed) return PM_NO_MEMORY;
    memset(network->variables, -1, (size_t)n_places * sizeof(int32_t));
    for (int32_t i = 0; i < network->model->n; i++) network->variables[self->places[i]] = i;
    if (self->adjacency.start) return wire(self, run);
    /* Strips need no counting. Each offset gives a port each way, and two more beside another panel. */
    const pm_model *model = network->model;
    self->n_bundles = 2 * (int64_t)model->n_offsets * network->layout.n_blocks,
    self->n_ports = 2 * self->n_bundles;
    self->table_size =
        network->form == PM_FORM_OWN ? self->n_ports * PM_LANES * model->n_labels * model->n_labels : 0;
    return PM_OK;
}

static int choose_layout(builder *self, pm_arena *arena, pm_arena *temporary, pm_run *run)
{
    pm_network *network = self->network;
    const pm_model *model = network->model;
    pm_layout *layout = &network->layout;
    int32_t n = model->n, k = model->n_labels;
    int status = PM_OK;
    /* With fewer edges than variables it may be a forest, which only the levels would discover. */
    bool wide = n >= LEAST_WIDE && self->survey.fits_float && self->survey.n_edges >= n;
    choose_arithmetic(self, PM_LANES, false);
    if (wide && !model->edges && (network->form != PM_FORM_OWN || k <= MOST_INTERLEAVED) &&
        pm_place_in_strips(model, network->work, layout, self->places))
        return measure(self, arena, run);

    PM_TRY(pm_adjacency_build(&self->adjacency, model, temporary));
    choose_arithmetic(self, PM_LANES, true);
    if (wide && k <= (network->form == PM_FORM_OWN ? MOST_INTERLEAVED : MOST_GATHERED)) {
        status = pm_place_in_levels(&self->adjacency, n, PM_LANES, network->work, layout, self->places);
        if (status == PM_OK && !layout->is_forest && n >= LEAST_FILL * PM_LANES * layout->n_blocks) {
            PM_TRY(measure(self, arena, run));
            if (2 * (double)self->survey.n_edges >= LEAST_FILL * PM_LANES * (double)self->n_ports) goto done;
        }
    }
    choose_arithmetic(self, 1, false);
    PM_TRY(pm_place_in_levels(&self->adjacency, n, 1, network->work, layout, self->places));
    PM_TRY(measure(self, arena, run));
done:
    return status;
}

static void fill_shared_tables(const builder *self)
{
    const pm_network *network = self->network;
    for (int64_t a = 0, k = network->model->n_labels; a < k; a++)
        for (int64_t b = 0; b < k; b++) {
            double value = network->model->tables[a * k + b];
            if (network->form == PM_FORM_COMMON)
                value = lifted(network, pm_weighted(self->survey.weight, value));
            for (int64_t flip = 0; flip <= !self->survey.symmetric; flip++) {
                int64_t at = flip ? (k + b) * k + a : a * k + b;
                network->exact_tables[at] = value;
                store(network, network->tables, at, value);
            }
        }
}

int pm_network_build(pm_network *network, const pm_model *model, int algorithm, pm_arena *arena, pm_run *run)
{
    pm_arena temporary = {0};
    builder self = {.network = network, .survey = pm_survey_costs(model), .algorithm = algorithm};
    *network = (pm_network){.model = model, .attractive = self.survey.attractive};
    network->least_pairs = self.survey.least_sum, network->forbids_pairs = self.survey.high == INFINITY;
    network->reach = model->kind == PM_TABLE ? 0 : reach_of(model);
    self.places = PM_NEW(&temporary, int32_t, model->n);
    int status;
    PM_TRY(pm_arena_status(&temporary));
    PM_TRY(choose_layout(&self, arena, &temporary, run));

    int64_t width = network->layout.width, n_segments = network->layout.n_segments, k = model->n_labels;
    if (self.n_bundles * width > INT32_MAX) PM_TRY(PM_TOO_LARGE);
    bool shared = network->form == PM_FORM_COMMON || network->form == PM_FORM_SCALED;
    if (shared) self.table_size = (self.survey.symmetric ? 1 : 2) * k * k;

    network->ports = PM_NEW(arena, pm_port, self.n_ports);
    network->shares = PM_NEW(arena, float, network->layout.n_blocks *width);
    /* Only bounds and edge beliefs lead back to the model's edges. */
    if (algorithm != PM_MAX_PRODUCT || network->layout.is_forest)
        network->ends = PM_NEW(arena, int32_t, self.n_bundles *width);
    /* Room for every port to gather; the pages of those that do not are never touched. */
    network->gathered = PM_NEW(arena, int32_t, width == 1 ? 0 : (self.n_ports - self.n_bundles) * width);
    network->weights = pm_arena_take(arena, self.n_bundles * width, pm_real_size(network));
    network->tables = pm_arena_take(arena, self.table_size, pm_real_size(network));
    network->exact_tables =
        width == 1 ? network->tables : PM_NEW(arena, double, shared ? self.table_size : 0);
    network->exact_place = PM_NEW(arena, int32_t, width == 1 ? 0 : self.n_bundles);
    network->needs = PM_NEW(arena, uint8_t, 2 * n_segments * PM_STEPS * n_segments);
    self.edge_of_slot = PM_NEW(&temporary, int32_t, model->n_slots);
    self.first_message = PM_NEW(&temporary, int64_t, self.n_bundles);
    self.bundle_sizes = PM_NEW(&temporary, uint8_t, self.n_bundles);
    PM_TRY(arena->failed || temporary.failed ? PM_NO_MEMORY : PM_OK);
    if (shared) fill_shared_tables(&self);
    PM_TRY(wire(&self, run));
    network->n_bundles = self.n_bundles, network->message_size = self.message_size;
done:
    pm_arena_free(&temporary);
    return status;
}
