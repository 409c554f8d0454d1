/* Finds a lattice in a model, and balances its costs for contraction. */
#include "chains/lattice.h"

#define FORBIDDING 1e12
#define MAX_FINITE 1e10
/* In nats: balancing ends when as many passes again would not raise its lower bound by this much. */
#define SETTLED 0.25
enum { LEAST_PASSES = 10, EVEN_PASSES = 8 };

int32_t pm_lattice_width(const pm_model *model)
{
    int32_t width = 1;
    for (int checking = 0; checking < 2; checking++)
        for (int64_t s = 0; s < pm_span_count(model); s++) {
            pm_span span = pm_span_at(model, s);
            int32_t low = PM_MIN(span.first, span.second), step = PM_MAX(span.first, span.second) - low;
            for (int32_t t = 0; t < span.count; t++) {
                if (model->weights[span.slot + t] == 0) continue;
                width = PM_MAX(width, step);
                if (checking && step != width && (step != 1 || (low + t + 1) % width == 0)) return 0;
            }
        }
    return model->n % width ? 0 : width;
}

static bool add_cost(double *sum, double cost)
{
    *sum += PM_MIN(cost, FORBIDDING);
    return fabs(cost) <= MAX_FINITE || cost == INFINITY;
}

static bool read_costs(const pm_lattice_costs *costs, const pm_lattice *lattice)
{
    const pm_model *model = lattice->model;
    int64_t k = model->n_labels;
    bool moderate = true;
    for (int64_t t = 0; t < model->n * k; t++)
        moderate &= add_cost(costs->own + t, model->unary[pm_lattice_variable(lattice, t / k) * k + t % k]);
    for (int64_t s = 0; s < pm_span_count(model); s++) {
        pm_span span = pm_span_at(model, s);
        for (int32_t t = 0; t < span.count; t++) {
            int32_t i = span.first + t, j = span.second + t;
            int64_t from = pm_lattice_variable(lattice, i), to = pm_lattice_variable(lattice, j),
                    low = PM_MIN(from, to);
            if (model->weights[span.slot + t] == 0) continue;
            double *table =
                (PM_MAX(from, to) - low == costs->width ? costs->down : costs->right) + low * k * k;
            for (int32_t a = 0; a < pm_label_count(model, i); a++)
                for (int32_t b = 0; b < pm_label_count(model, j); b++)
                    moderate &= add_cost(table + (from < to ? a * k + b : b * k + a),
                                         pm_pair_cost(model, span.slot + t, j, a, b));
        }
    }
    return moderate;
}

/* Moves each label's least cost out of an edge's table, whose entries are `along` apart for this end. */
PM_INLINE void take(double *restrict own, double *restrict table, int k, int along, int across)
{
    for (int a = 0; a < k; a++) {
        double least = table[a * along];
        for (int b = 1; b < k; b++) least = PM_MIN(least, table[a * along + b * across]);
        for (int b = 0; b < k; b++) table[a * along + b * across] -= least;
        own[a] += least;
    }
}

PM_INLINE void give(const double *restrict own, double *restrict table, int k, int along, int across,
                    double share)
{
    for (int a = 0; a < k; a++)
        for (int b = 0; b < k; b++) table[a * along + b * across] += share * own[a];
}

/* Gathers a variable's costs, and gives these shares to each of its earlier and later edges.
 * Gives the constant that it took out. */
PM_INLINE double balance_site(const pm_lattice_costs *costs, int64_t y, int64_t x, int k, double earlier,
                              double later)
{
    int64_t width = costs->width, i = y * width + x;
    bool up = y > 0, left = x > 0, down = y + 1 < costs->height, right = x + 1 < width;
    double *own = costs->own + i * k, *below = costs->down + i * k * k, *beside = costs->right + i * k * k;
    if (up) take(own, below - width * k * k, k, 1, k);
    if (left) take(own, beside - k * k, k, 1, k);
    if (down) take(own, below, k, k, 1);
    if (right) take(own, beside, k, k, 1);
    double least = own[0], kept = 1 - (up + left) * earlier - (down + right) * later;
    for (int a = 1; a < k; a++) least = PM_MIN(least, own[a]);
    for (int a = 0; a < k; a++) own[a] -= least;
    if (up && earlier) give(own, below - width * k * k, k, 1, k, earlier);
    if (left && earlier) give(own, beside - k * k, k, 1, k, earlier);
    if (down && later) give(own, below, k, k, 1, later);
    if (right && later) give(own, beside, k, k, 1, later);
    for (int a = 0; a < k; a++) own[a] *= kept;
    return least;
}

int pm_lattice_balance(pm_lattice_costs *costs, const pm_lattice *lattice, int most_passes, pm_arena *arena,
                       pm_run *run)
{
    const pm_model *model = lattice->model;
    int32_t width = lattice->width, n_passes = most_passes;
    int64_t k = model->n_labels, height = lattice->height;
    *costs = (pm_lattice_costs){(int32_t)height,
                                width,
                                (int32_t)k,
                                PM_NEW(arena, double, model->n *k),
                                PM_NEW(arena, double, model->n * k * k),
                                PM_NEW(arena, double, model->n * k * k)};
    if (arena->failed) return PM_NO_MEMORY;
    if (!read_costs(costs, lattice)) return PM_TOO_LARGE;
    /* Passing cost onward, as TRW-S does, carries it far; the last passes spread it evenly. */
    for (int pass = 0; pass < n_passes + EVEN_PASSES; pass++) {
        bool back = pass % 2, even = pass >= n_passes;
        double earlier = even ? 0.25 : 0.5 * back, later = 0.5 - earlier, gain = 0;
        for (int64_t row = 0; row < height; row++) {
            for (int64_t column = 0; column < width; column++) {
                int64_t y = back ? height - 1 - row : row, x = back ? width - 1 - column : column;
                gain += k == 2 ? balance_site(costs, y, x, 2, earlier, later)
                               : balance_site(costs, y, x, (int)k, earlier, later);
            }
            if (pm_poll(run) != PM_OK) return PM_STOPPED;
        }
        if (!even && pass >= LEAST_PASSES && gain * pass < SETTLED) n_passes = pass + 1;
    }
    return PM_OK;
}
