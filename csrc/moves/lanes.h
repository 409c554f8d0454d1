/* The vector work on a batch of targets. Included once for each number of LANES. */
#define PM_MOST_WIDTH LANES
#include "cut/rules.h"
#include "cut/wavefront.h"
#include "moves/batch.h"
#include "moves/terms.h"

enum { CHUNK = PM_LANE_CHUNK, STRANDS = 4 };
_Static_assert(WIDTH <= LANES, "a vector must fit the lanes");

/* Slopes are summed in whole fractions of a unit, so that a term can be taken out again exactly. They may
 * wrap around at an oversize node, which only spoils a guess. */
enum { FINE_BITS = 6, FINE = 1 << FINE_BITS, LARGEST = 1 << 28 };

#define FOR_LANES(l) PM_INDEPENDENT_LANES for (int l = 0; l < LANES; l++)

/* What the kernels use, copied so that the compiler knows that no store changes it. */
typedef struct {
    const pm_move_search *search;
    pm_move_batch batch;
    const int64_t *arc_start;
    const pm_arc *arcs;
    const int32_t *edges;
    const float *weights, *most, *table, *values, *swing;
    int64_t n_labels, row;
    float shares[2]; /* of an edge's cost that its flow can move: between different labels, and equal ones */
    double scale;    /* from a cost to fractions */
    float zero;      /* gcc finds the instruction for a maximum only if it does not know this */
} view;

PM_INLINE view view_of(const pm_move_search *self, const pm_move_batch *batch)
{
    const pm_move_setup *setup = self->setup;
    return (view){self,
                  *batch,
                  setup->network.arc_start,
                  setup->network.arcs,
                  setup->network.edges,
                  setup->weights,
                  setup->most,
                  setup->table,
                  self->values,
                  setup->swing,
                  setup->model->n_labels,
                  setup->row,
                  {pm_expanding(self) ? 0.5f : 0, 0.5f},
                  FINE / setup->unit,
                  (float)(setup->n_lanes - LANES)};
}

static void tabulate(pm_move_search *self, const pm_move_batch *batch)
{
    const pm_move_setup *setup = self->setup;
    int64_t n_labels = setup->model->n_labels;
    if (!setup->wide || self->tabulated == batch) return;
    self->tabulated = batch;
    for (int l = 0; l < LANES; l++) {
        int64_t target = batch->targets[l];
        for (int64_t k = 0; k < n_labels; k++) {
            self->values[2 * k * LANES + l] = setup->table[target * setup->row + k];
            self->values[(2 * k + 1) * LANES + l] = setup->table[k * setup->row + target];
        }
        self->values[2 * n_labels * LANES + l] = setup->table[target * setup->row + target];
    }
}

static void touch_all(const pm_move_search *self, pm_move_batch *batch)
{
    memset(batch->touched, 0xff, (size_t)self->setup->n_words * sizeof *batch->touched);
    batch->pending = UINT32_MAX;
}

/* What float32 and truncation can add to a node's slope, in fractions. */
PM_INLINE float margin_of(const view *of, int64_t i)
{
    float degree = (float)(of->arc_start[i + 1] - of->arc_start[i]);
    return degree + 2 + PM_MIN(of->swing[i], PM_OVERSIZE) * FINE * 0x1p-19f;
}

/* What the targets cost a node more than its own label does, in fractions. */
PM_INLINE void unary_changes(const view *of, int64_t i, int32_t own, float *restrict changes)
{
    const pm_move_setup *setup = of->search->setup;
    const double *costs = pm_move_unary(of->search, i);
    double paid = costs[own], scale = of->scale;
    /* Spare lanes may read on into the next node's costs. */
    if (setup->n_batches == 1 && costs + LANES <= of->search->unary + setup->model->n * of->n_labels) {
        FOR_LANES(l) changes[l] = (float)((costs[l] - paid) * scale);
    } else {
        FOR_LANES(l) changes[l] = (float)((costs[of->batch.targets[l]] - paid) * scale);
    }
    FOR_LANES(l) changes[l] = (l >= of->batch.count) | (of->batch.targets[l] == own) ? INFINITY : changes[l];
}

PM_INLINE void start_slopes(const view *of, int64_t i, int32_t own, uint32_t *restrict slopes)
{
    float changes[LANES], margin = margin_of(of, i);
    unary_changes(of, i, own, changes);
    FOR_LANES(l)
    {
        float slope = changes[l] - margin;
        slope = PM_MAX(slope, of->zero - LARGEST);
        slopes[l] = (uint32_t)(int32_t)PM_MIN(slope, of->zero + LARGEST);
    }
}

/* Rounds down. No inflow can lift a slope that is clipped from below, and no excess can leave the 16 bits. */
PM_INLINE void round_slopes(const uint32_t *slopes, int16_t *restrict rounded)
{
    int32_t whole[LANES];
    FOR_LANES(l)
    {
        int32_t slope = (int32_t)slopes[l] >> FINE_BITS;
        slope = PM_MAX(slope, -PM_MOST_LANE_INFLOW - 1);
        whole[l] = PM_MIN(slope, PM_MOST_LANE_INFLOW);
    }
    FOR_LANES(l) rounded[l] = (int16_t)whole[l];
}

/* What an edge adds to the slopes of its first end and its second, and its limits. */
typedef struct {
    int32_t ends[2][LANES], limits[LANES];
} terms;

static void split_any(const pm_move_search *self, const pm_move_batch *batch, int64_t e, int32_t a, int32_t b,
                      terms *made)
{
    const pm_move_setup *setup = self->setup;
    double scale = 1 / setup->unit;
    for (int end = 0; end < 2; end++) {
        link edge =
            listed_link(setup, false, (pm_arc){setup->network.edges[2 * e + !end], 0, (uint32_t)e, !end});
        int32_t own = end ? b : a, i = setup->network.edges[2 * e + end];
        for (int l = 0; l < LANES; l++) {
            int32_t target = batch->targets[l];
            bool held = l >= batch->count || !pm_can_take(setup, i, own, target);
            split parts = held ? (split){0, 0, 0} : split_link(self, false, &edge, own, end ? a : b, target);
            made->ends[end][l] = (int32_t)(PM_CLIP(parts.slope * scale, -PM_OVERSIZE, PM_OVERSIZE) * FINE);
            made->limits[l] = (int32_t)PM_MIN(PM_MIN(parts.own, parts.other) * scale, setup->most[e]);
        }
    }
}

/* With labels a and b at its ends. */
PM_INLINE void split_edge(const view *of, bool wide, int64_t e, int64_t a, int64_t b, terms *restrict made)
{
    if (!wide) {
        /* Copies, or the other path too would keep these in memory. */
        terms own;
        split_any(of->search, &of->search->batches[of->batch.targets[0]], e, (int32_t)a, (int32_t)b, &own);
        *made = own;
        return;
    }
    const float *first = of->values + 2 * b * LANES, *second = of->values + (2 * a + 1) * LANES;
    const float *both = of->values + 2 * of->n_labels * LANES;
    float weight = of->weights[e] * FINE, now = of->table[a * of->row + b],
          share = weight * of->shares[a == b];
    float most = of->most[e] * FINE;
    FOR_LANES(l)
    {
        float tail = first[l] - now, half = (tail + (second[l] - both[l])) * share;
        half = PM_MAX(half, of->zero);
        made->ends[0][l] = (int32_t)(weight * tail - half);
        made->ends[1][l] = (int32_t)(weight * (second[l] - now) - half);
        made->limits[l] = (int32_t)PM_MIN(half, most) >> FINE_BITS;
    }
}

PM_INLINE int16_t *excess_at(const view *of, int64_t i) { return of->batch.nodes + (2 * i + 1) * LANES; }

PM_INLINE uint32_t note_negative(const view *of, int32_t i)
{
    uint32_t lanes = 0;
    for (int l = 0; l < LANES; l += WIDTH) lanes |= v_signs(v_load(excess_at(of, i) + l)) << l;
    return of->batch.negative[i] = (uint16_t)lanes;
}

PM_INLINE void add_to(int16_t *excess, vector amount)
{
    v_store(excess, v_add_saturating(v_load(excess), amount));
}

/* Sets an edge's limits, and gives the ends' excess what clipping changes of its flow, or else all of it. */
PM_INLINE void set_limits(const view *of, int64_t e, const terms *made, bool counted)
{
    int16_t *limits = of->batch.limits + e * LANES, *flows = of->batch.flows + e * LANES;
    FOR_LANES(l) limits[l] = (int16_t)made->limits[l];
    for (int l = 0; l < LANES; l += WIDTH) {
        vector limit = v_load(limits + l), before = v_load(flows + l);
        vector flow = v_max(v_min(before, limit), v_sub(v_all(0), limit));
        vector change = counted ? v_sub(flow, before) : flow;
        v_store(flows + l, flow);
        add_to(excess_at(of, of->edges[2 * e]) + l, v_sub(v_all(0), change));
        add_to(excess_at(of, of->edges[2 * e + 1]) + l, change);
    }
}

/* The lanes' best target for a node, if it surely pays with these unary changes; else its own label. */
PM_INLINE int32_t best_alone(const view *of, const int32_t *labels, int64_t i, const float *changes)
{
    int32_t own = labels[i];
    float sums[LANES] = {0};
    for (const pm_arc *arc = of->arcs + of->arc_start[i]; arc < of->arcs + of->arc_start[i + 1]; arc++) {
        int64_t other = labels[arc->neighbour], incoming = 1 - arc->outgoing,
                turned = (own - other) & -incoming;
        const float *values = of->values + (2 * other + incoming) * LANES;
        float weight = of->weights[arc->edge], now = of->table[(own - turned) * of->row + other + turned];
        /* In one loop, gcc would merge the turns of two arcs and then fail to vectorise. */
        float terms[LANES];
        FOR_LANES(l) terms[l] = weight * (values[l] - now);
        FOR_LANES(l) sums[l] += terms[l];
    }
    /* Negative floats sort backwards as unsigned integers, after all others. */
    uint32_t best = 0;
    FOR_LANES(l) best = PM_MAX(best, (pm_float_bits(changes[l] + FINE * sums[l]) & -LANES) | l);
    float margin = (float)(of->arc_start[i + 1] - of->arc_start[i] + 16) * 0x1p-22f * FINE * of->swing[i];
    return pm_bits_float(best) < -margin ? of->search->tabulated->targets[best % LANES] : own;
}

/* Gives how many of some nodes moved. */
PM_INLINE int64_t move_singly(const view *of, int32_t *labels, int64_t first, int64_t count)
{
    /* A loop of their own lets many reads of the costs miss the cache at once. */
    float changes[CHUNK][LANES];
    int64_t moved = 0;
    for (int64_t t = 0; t < count; t++) unary_changes(of, first + t, labels[first + t], changes[t]);
    for (int64_t t = 0, i = first; t < count; t++, i++) {
        int32_t best = of->swing[i] < PM_OVERSIZE ? best_alone(of, labels, i, changes[t]) : labels[i];
        moved += best != labels[i], labels[i] = best;
    }
    return moved;
}

/* One chunk in TRIAL comes first, and the rest only if more than one node in WORTH_A_PASS moved. */
enum { TRIAL = 8, WORTH_A_PASS = 24 };

int PM_ISA(PM_JOIN(pm_move_singly, LANES))(pm_move_search *self, pm_move_batch *batch, pm_run *run)
{
    tabulate(self, batch);
    const view of = view_of(self, batch);
    int64_t n = self->setup->network.n, moved = 0;
    for (int trying = 1; trying >= 0 && (trying || moved * TRIAL * WORTH_A_PASS > n); trying--)
        for (int64_t chunk = 0, first = 0; first < n; chunk++, first += CHUNK) {
            if (first % PM_BLOCK == PM_BLOCK - CHUNK && pm_poll(run) != PM_OK) return PM_STOPPED;
            if ((chunk % TRIAL == 0) == trying)
                moved += move_singly(&of, self->labels, first, PM_MIN(CHUNK, n - first));
        }
    return PM_OK;
}

PM_INLINE void add_edge(const view *of, bool wide, int64_t e)
{
    int64_t i = of->edges[2 * e], j = of->edges[2 * e + 1];
    terms made;
    split_edge(of, wide, e, of->batch.labels[i], of->batch.labels[j], &made);
    FOR_LANES(l) of->batch.slopes[i * LANES + l] += (uint32_t)made.ends[0][l];
    FOR_LANES(l) of->batch.slopes[j * LANES + l] += (uint32_t)made.ends[1][l];
    set_limits(of, e, &made, false);
}

static int build(pm_move_search *self, pm_move_batch *batch, pm_run *run)
{
    const pm_move_setup *setup = self->setup;
    const view of = view_of(self, batch);
    int32_t n = setup->network.n;
    touch_all(self, batch);
    memcpy(batch->labels, self->labels, (size_t)n * sizeof *self->labels);
    for (int64_t chunk = 0, complete = 0; complete < n; chunk++) {
        if (chunk % 16 == 15 && pm_poll(run) != PM_OK) return PM_STOPPED;
        for (int64_t i = chunk * CHUNK; i < PM_MIN((chunk + 1) * CHUNK, n); i++) {
            start_slopes(&of, i, of.batch.labels[i], of.batch.slopes + i * LANES);
            memset(excess_at(&of, i), 0, LANES * sizeof(int16_t));
        }
        if (setup->wide)
            for (int64_t e = setup->chunk_edges[chunk], end = setup->chunk_edges[chunk + 1]; e < end; e++)
                add_edge(&of, true, e);
        else
            for (int64_t e = setup->chunk_edges[chunk]; e < setup->chunk_edges[chunk + 1]; e++)
                add_edge(&of, false, e);
        for (int64_t end = (chunk + 1) * CHUNK >= n ? n : (chunk + 1 - setup->chunk_reach) * CHUNK;
             complete < end; complete++) {
            int16_t rounded[LANES];
            round_slopes(of.batch.slopes + complete * LANES, rounded);
            for (int l = 0; l < LANES; l += WIDTH) add_to(excess_at(&of, complete) + l, v_load(rounded + l));
            note_negative(&of, (int32_t)complete);
        }
    }
    return PM_OK;
}

/* Gives a node new slopes, and its excess the difference. Gives the lanes in which that is negative. */
PM_INLINE uint32_t set_slopes(const view *of, int32_t i, const uint32_t *restrict slopes)
{
    int16_t before[LANES], after[LANES];
    uint32_t *own = of->batch.slopes + (int64_t)i * LANES;
    round_slopes(own, before), round_slopes(slopes, after);
    FOR_LANES(l) own[l] = slopes[l];
    for (int l = 0; l < LANES; l += WIDTH)
        add_to(excess_at(of, i) + l, v_sub(v_load(after + l), v_load(before + l)));
    pm_set_add(of->batch.touched, i);
    return note_negative(of, i);
}

PM_INLINE uint32_t relabel(const view *of, bool wide, int32_t i, int32_t label)
{
    int64_t old = of->batch.labels[i];
    uint32_t slopes[LANES], others[LANES], negative = 0;
    start_slopes(of, i, of->batch.labels[i] = label, slopes);
    for (int64_t k = of->arc_start[i]; k < of->arc_start[i + 1]; k++) {
        int64_t j = of->arcs[k].neighbour, e = of->arcs[k].edge, outgoing = of->arcs[k].outgoing;
        int64_t b = of->batch.labels[j], first = -outgoing;
        terms before, after;
        split_edge(of, wide, e, b + ((old - b) & first), old - ((old - b) & first), &before);
        split_edge(of, wide, e, b + ((label - b) & first), label - ((label - b) & first), &after);
        set_limits(of, e, &after, true);
        FOR_LANES(l) slopes[l] += (uint32_t)after.ends[1 - outgoing][l];
        FOR_LANES(l)
        others[l] =
            of->batch.slopes[j * LANES + l] + (uint32_t)(after.ends[outgoing][l] - before.ends[outgoing][l]);
        negative |= set_slopes(of, (int32_t)j, others);
    }
    return negative | set_slopes(of, i, slopes);
}

static int amend(pm_move_search *self, pm_move_batch *batch, pm_run *run)
{
    const view of = view_of(self, batch);
    for (int64_t change = batch->n_changes; change < self->n_changes; change++) {
        if (change % 256 == 255 && pm_poll(run) != PM_OK) return PM_STOPPED;
        int32_t i = self->changed[change & (self->ring_size - 1)], label = self->labels[i];
        if (label == of.batch.labels[i]) continue;
        batch->pending |= self->setup->wide ? relabel(&of, true, i, label) : relabel(&of, false, i, label);
    }
    return PM_OK;
}

int PM_ISA(PM_JOIN(pm_move_catch_up, LANES))(pm_move_search *self, pm_move_batch *batch, pm_run *run)
{
    tabulate(self, batch);
    int status = (self->n_changes - batch->n_changes > self->few ? build : amend)(self, batch, run);
    batch->n_changes = self->n_changes;
    return status;
}

/* Pressures count quarters of a unit, or a gain would round a small excess to nothing. An edge also levels
 * its ends' excesses as they stand. That quenches the short waves, but slows the long ones, so it comes late.
 */
PM_INLINE void move_edge(const view *of, vector levelling, int64_t e)
{
    int16_t *from = excess_at(of, of->edges[2 * e]), *to = excess_at(of, of->edges[2 * e + 1]);
    for (int l = 0; l < LANES; l += WIDTH) {
        int16_t *flows = of->batch.flows + e * LANES + l;
        vector limit = v_load(of->batch.limits + e * LANES + l), before = v_load(flows);
        vector giving = v_load(from + l), taking = v_load(to + l);
        vector pushed = v_add_saturating(
            before,
            v_scale(v_sub_saturating(v_load(from - LANES + l), v_load(to - LANES + l)), v_all(32768 / 4)));
        vector flow = next_flow(pushed, giving, taking, levelling, v_sub(v_all(0), limit), limit);
        v_store(flows, flow);
        v_store(from + l, v_sub(giving, v_sub(flow, before)));
        v_store(to + l, v_add_saturating(taking, v_sub(flow, before)));
    }
}

typedef struct {
    view of;
    int sweeps;
} wave_job;

/* A chunk's nodes take up their excess, and then the edges that end there move. */
static void sweep(void *argument, int sweeps_left, int64_t chunk, int64_t next, pm_run *run)
{
    (void)next, (void)run;
    const view of = ((const wave_job *)argument)->of;
    const pm_move_setup *setup = of.search->setup;
    const int16_t *gains = setup->gain, kept = retention(sweeps_left);
    vector retained = v_all(sweeps_left == ((const wave_job *)argument)->sweeps ? 0 : kept);
    vector share = v_all(gain_share(kept)), levelling = v_all((int16_t)(48000 / (sweeps_left + 2)));
    for (int64_t i = chunk * CHUNK, end = PM_MIN(i + CHUNK, setup->network.n); i < end; i++) {
        vector gain = v_scale(v_all(gains[i]), share);
        for (int l = 0; l < LANES; l += WIDTH) {
            int16_t *pressure = excess_at(&of, i) - LANES + l;
            vector excess = v_load(pressure + LANES), twice = v_add_saturating(excess, excess);
            v_store(pressure,
                    next_pressure(v_load(pressure), retained, v_scale(v_add_saturating(twice, twice), gain)));
        }
    }
    /* An edge must wait for the last one at its nodes, so several runs of them take turns. */
    int64_t first = setup->chunk_edges[chunk], end = setup->chunk_edges[chunk + 1],
            length = (end - first) / STRANDS;
    for (int64_t e = first; e < first + length; e++)
        for (int s = 0; s < STRANDS; s++) move_edge(&of, levelling, e + s * length);
    for (int64_t e = first + STRANDS * length; e < end; e++) move_edge(&of, levelling, e);
}

int PM_ISA(PM_JOIN(pm_move_diffuse, LANES))(pm_move_search *self, pm_move_batch *batch, int sweeps,
                                            pm_run *run)
{
    const pm_network *network = &self->setup->network;
    wave_job job = {view_of(self, batch), sweeps};
    pm_wavefront wave = {sweep,
                         NULL,
                         &job,
                         pm_ceil_div(network->n, CHUNK),
                         1,
                         self->setup->chunk_reach,
                         (network->n + network->n_flows) * LANES * 4};
    int status = pm_wavefront_run(&wave, sweeps, run);
    touch_all(self, batch);
    for (int32_t i = 0; i < network->n; i++) note_negative(&job.of, i);
    return status;
}
