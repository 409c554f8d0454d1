#include "binary/terms.h"

enum { MOST_BANDS = 16 };

/* The place of an edge's step in `steps`, which it joins if it is new; -1 if there is no room. */
static int band_of(const int32_t *edge, int64_t *steps, int *n_steps)
{
    int64_t step = PM_MAX(edge[1] - edge[0], edge[0] - edge[1]);
    int d = 0;
    while (d < *n_steps && steps[d] != step) d++;
    if (d == MOST_BANDS) return -1;
    if (d == *n_steps) steps[(*n_steps)++] = step;
    return d;
}

int pm_binary_network(pm_network *network, pm_binary_terms *terms, const pm_model *model, pm_arena *arena)
{
    int64_t steps[MOST_BANDS], n = model->n;
    int n_steps = 0;
    bool banded = model->edges != NULL;
    for (int64_t e = 0; banded && e < model->n_slots; e++)
        banded = band_of(model->edges + 2 * e, steps, &n_steps) >= 0;
    if (!banded || n_steps * n > 3 * model->n_slots) return pm_network_of_model(network, model, arena);

    bool symmetric = terms->forward == terms->backward;
    double *forward = PM_NEW(arena, double, n_steps *n);
    double *backward = symmetric ? forward : PM_NEW(arena, double, n_steps *n);
    if (arena->failed) return PM_NO_MEMORY;
    for (int64_t e = 0; e < model->n_slots; e++) {
        const int32_t *edge = model->edges + 2 * e;
        int64_t slot = band_of(edge, steps, &n_steps) * n + PM_MIN(edge[0], edge[1]);
        (edge[0] < edge[1] ? forward : backward)[slot] += terms->forward[e];
        if (!symmetric) (edge[0] < edge[1] ? backward : forward)[slot] += terms->backward[e];
    }
    terms->forward = forward, terms->backward = backward;
    return pm_network_of_steps(network, model->n, n_steps, steps, arena);
}
