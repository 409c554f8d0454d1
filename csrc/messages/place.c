/* The order of a sweep. Messages travel as far in one sweep as the order has unbroken chains, so both
 * orders keep those of a plain scan, and group the variables that do not wait for each other. */
#include "messages/network.h"

/* Below this many operations a sweep is over before a second thread has started. */
#define THREAD_WORK 4e5
enum { STRIP_TARGET = 24, MOST_PARTS = 16, DEGREE_CLASSES = 16 };

/* The grid's second axis is cut into strips, one per lane, and each lane runs one step of the first axis
 * behind the lane before it. That is a raster scan in which neighbours share a lane, except at the edges
 * of the strips. PM_LANES strips make a panel, and panels are the segments. */
bool pm_place_in_strips(const pm_model *model, double work, pm_layout *layout, int32_t *places)
{
    int32_t sizes[3] = {1, 1, 1}, n_axes = 0, least_strip = 1;
    for (int axis = 0; axis < 3; axis++) {
        if (model->shape[axis] == 1) continue;
        for (int32_t d = 0; n_axes == 1 && d < model->n_offsets; d++) {
            int32_t step = PM_MAX(model->offsets[3 * d + axis], -model->offsets[3 * d + axis]);
            if (step < model->shape[axis]) least_strip = PM_MAX(least_strip, step + 1);
        }
        sizes[n_axes++] = model->shape[axis];
    }
    int32_t length = sizes[0], breadth = sizes[1], depth = sizes[2], n_panels = 1;
    if (work >= THREAD_WORK && length >= 3 * PM_LANES && breadth >= 4 * PM_LANES)
        n_panels = 2 * PM_CLIP(breadth / (2 * PM_LANES * STRIP_TARGET), 1, MOST_PARTS / 2);
    int32_t strip = PM_MAX(least_strip, (int32_t)pm_ceil_div(breadth, n_panels * PM_LANES));
    n_panels = (int32_t)pm_ceil_div(breadth, (int64_t)strip * PM_LANES);
    int64_t n_lanes = PM_MIN(PM_LANES, pm_ceil_div(breadth, strip));
    int64_t panel_size = (length + n_lanes - 1) * strip * depth;
    if (n_panels * panel_size * PM_LANES > 2 * (int64_t)model->n) return false;

    *layout = (pm_layout){PM_LANES, (int32_t)(n_panels * panel_size), n_panels, {0}, false};
    for (int32_t p = 0; p <= n_panels; p++) layout->segment_start[p] = (int32_t)(p * panel_size);
    for (int32_t x = 0; x < length; x++)
        for (int32_t y = 0, s = 0; y < breadth; s++) {
            int32_t lane = s % PM_LANES, count = PM_MIN(strip, breadth - y) * depth;
            int32_t block = layout->segment_start[s / PM_LANES] + (x + lane) * strip * depth;
            for (int32_t t = 0; t < count; t++) *places++ = (block + t) * PM_LANES + lane;
            y += strip;
        }
    return true;
}

/* Breadth first and reversed, which puts a tree's leaves first. Gives the size of the largest layer. */
static int32_t order_by_breadth(const pm_adjacency *adjacency, int32_t n, int32_t *order, int32_t *seen,
                                bool *is_forest)
{
    int32_t head = n, tail = n, n_components = 0, largest = 1;
    for (int32_t root = 0; root < n; root++) {
        if (seen[root]) continue;
        seen[root] = 1, order[--tail] = root, n_components++;
        while (head > tail) {
            largest = PM_MAX(largest, head - tail);
            int32_t i = order[--head];
            for (int64_t k = adjacency->start[i]; k < adjacency->start[i + 1]; k++) {
                int32_t j = adjacency->links[k].neighbour;
                if (!seen[j]) seen[j] = 1, order[--tail] = j;
            }
        }
    }
    *is_forest = adjacency->start[n] / 2 == n - n_components;
    return largest;
}

/* Stable. Leaves in starts[key] where that key ends. */
static void sort_by_key(const int32_t *items, int32_t n, const int32_t *keys, int32_t n_keys, int32_t *starts,
                        int32_t *sorted)
{
    memset(starts, 0, ((size_t)n_keys + 1) * sizeof *starts);
    for (int32_t t = 0; t < n; t++) starts[keys[items[t]] + 1]++;
    for (int32_t key = 0; key < n_keys; key++) starts[key + 1] += starts[key];
    for (int32_t t = 0; t < n; t++) sorted[starts[keys[items[t]]]++] = items[t];
}

static void end_segment(pm_layout *layout, int32_t block)
{
    if (layout->n_segments < PM_MAX_SEGMENTS - 1 && block > layout->segment_start[layout->n_segments])
        layout->segment_start[++layout->n_segments] = block;
}

/* A variable's level is one more than that of its earlier neighbours, and blocks are cut from levels.
 * A long graph is first cut across into parts, of which every other one can be swept at once. A compact
 * one has large levels, which threads divide. */
int pm_place_in_levels(const pm_adjacency *adjacency, int32_t n, int32_t width, double work,
                       pm_layout *layout, int32_t *places)
{
    pm_arena arena = {0};
    int32_t *order = PM_NEW(&arena, int32_t, n), *by_degree = PM_NEW(&arena, int32_t, n);
    int32_t *levels = PM_NEW(&arena, int32_t, n), *degrees = PM_NEW(&arena, int32_t, n);
    int32_t *ends = PM_NEW(&arena, int32_t, PM_MAX(n, DEGREE_CLASSES * DEGREE_CLASSES) + 2);
    int status;
    PM_TRY(pm_arena_status(&arena));
    *layout = (pm_layout){.width = width};
    int32_t layer = order_by_breadth(adjacency, n, order, degrees, &layout->is_forest);
    bool threaded = work >= THREAD_WORK && !layout->is_forest;
    int32_t n_parts =
        threaded ? PM_MIN(n / (2 * layer), (int32_t)PM_MIN(work / THREAD_WORK + 4, MOST_PARTS)) : 0;
    n_parts = PM_MAX(n_parts / 4 * 4, 1);

    int32_t n_levels = 0, last_level[MOST_PARTS];
    for (int32_t turn = 0; turn < n_parts; turn++) {
        int64_t part = 2 * turn < n_parts ? 2 * turn : 2 * turn - n_parts + 1;
        int32_t base = n_levels;
        for (int64_t t = n * part / n_parts; t < n * (part + 1) / n_parts; t++) {
            int32_t i = order[t], level = base, n_earlier = 0;
            for (int64_t k = adjacency->start[i]; k < adjacency->start[i + 1]; k++) {
                int32_t other = levels[adjacency->links[k].neighbour];
                level = PM_MAX(level, other), n_earlier += other > 0;
            }
            int32_t n_later = (int32_t)(adjacency->start[i + 1] - adjacency->start[i]) - n_earlier;
            degrees[i] =
                PM_MIN(n_later, DEGREE_CLASSES - 1) * DEGREE_CLASSES + PM_MIN(n_earlier, DEGREE_CLASSES - 1);
            levels[i] = level + 1, n_levels = PM_MAX(n_levels, level + 1);
        }
        last_level[turn] = n_levels;
    }
    /* Variables of like degree waste the fewest lanes. */
    sort_by_key(order, n, degrees, DEGREE_CLASSES * DEGREE_CLASSES, ends, by_degree);
    sort_by_key(by_degree, n, levels, n_levels + 1, ends, order);

    int64_t place = 0;
    for (int32_t level = 1, turn = 0; level <= n_levels; level++) {
        int32_t first = (int32_t)(place / width), size = ends[level] - ends[level - 1];
        if (place + size + width > INT32_MAX) PM_TRY(PM_TOO_LARGE);
        for (int32_t t = ends[level - 1]; t < ends[level]; t++) places[order[t]] = (int32_t)place++;
        place = pm_round_up(place, width);
        int32_t last = layout->n_blocks = (int32_t)(place / width);
        if (threaded && n_parts == 1 && size > n / (PM_MAX_SEGMENTS / 2) && work * size / n > THREAD_WORK / 4)
            end_segment(layout, first), end_segment(layout, (first + last) / 2), end_segment(layout, last);
        if (level == last_level[turn]) end_segment(layout, last), turn++;
    }
    if (layout->segment_start[layout->n_segments] < layout->n_blocks)
        layout->segment_start[++layout->n_segments] = layout->n_blocks;
done:
    pm_arena_free(&arena);
    return status;
}
