#include "intake/intake.h"

#include "base/elementary.h"

/* Whether any cost is NaN or past the limit in size. As integers, sizes keep their order, with NaN last. */
PM_INLINE bool any_unusual(const double *restrict given, double *restrict copy, int64_t count, double limit)
{
    uint64_t room = 0, most = pm_double_bits(limit);
    for (int64_t k = 0; k < count; k++) {
        room |= most - (pm_double_bits(given[k]) & INT64_MAX);
        if (copy) copy[k] = given[k];
    }
    return room >> 63;
}

static int classify(const double *costs, int64_t n_rows, int64_t row_length, double limit)
{
    int64_t found = 0;
    for (int64_t k = 0; k < n_rows * row_length; k++)
        found |= costs[k] == INFINITY || fabs(costs[k]) <= limit ? 0 : PM_FAULTY;
    for (int64_t i = 0; i < n_rows && !(found & PM_STUCK); i++) {
        int64_t k = 0;
        while (k < row_length && costs[i * row_length + k] == INFINITY) k++;
        if (k == row_length) found |= PM_STUCK;
    }
    return (int)found;
}

int PM_ISA(pm_take_costs)(const double *given, double *copy, int64_t n_rows, int64_t row_length, double limit,
                          int *found, pm_run *run)
{
    enum { CACHED_COSTS = 1024, STEPS_PER_POLL = 1024 };
    int64_t step = pm_ceil_div(CACHED_COSTS, row_length);
    *found = 0;
    for (int64_t first = 0, n_steps = 1; first < n_rows; first += step, n_steps++) {
        int64_t rows = PM_MIN(step, n_rows - first), at = first * row_length, count = rows * row_length;
        if (given == copy ? any_unusual(given + at, NULL, count, limit)
                          : any_unusual(given + at, copy + at, count, limit))
            *found |= classify(copy + at, rows, row_length, limit);
        if (n_steps % STEPS_PER_POLL == 0 && pm_poll(run) != PM_OK) return PM_STOPPED;
    }
    return PM_OK;
}

bool PM_ISA(pm_take_indices)(const void *given, bool wide, int32_t *copy, int64_t count, int32_t limit)
{
    uint64_t signs = 0;
    if (wide) {
        const uint64_t *indices = given;
        for (int64_t k = 0; k < count; k++) {
            signs |= indices[k] | ((uint64_t)limit - 1 - indices[k]);
            copy[k] = (int32_t)indices[k];
        }
        return !(signs >> 63);
    }
    if (given != copy) memcpy(copy, given, (size_t)count * sizeof *copy);
    uint32_t greatest = 0;
    for (int64_t k = 0; k < count; k++) greatest = PM_MAX(greatest, (uint32_t)copy[k]);
    return greatest < (uint32_t)limit;
}

bool PM_ISA(pm_has_self_loop)(const int32_t *edges, int64_t n_edges)
{
    int32_t found = 0;
    for (int64_t e = 0; e < n_edges; e++) found |= edges[2 * e] == edges[2 * e + 1];
    return found;
}
