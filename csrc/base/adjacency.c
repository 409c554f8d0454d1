#include "base/model.h"

int pm_adjacency_build(pm_adjacency *adjacency, const pm_model *model, pm_arena *arena)
{
    /* Counts sit two places up, so that filling the lists leaves each start where it belongs. */
    int64_t *start = adjacency->start = PM_NEW(arena, int64_t, (int64_t)model->n + 2);
    if (!start) return PM_NO_MEMORY;
    int64_t n_spans = pm_span_count(model);
    for (int64_t s = 0; s < n_spans; s++) {
        pm_span span = pm_span_at(model, s);
        for (int32_t t = 0; t < span.count; t++)
            if (model->weights[span.slot + t] != 0) start[span.first + t + 2]++, start[span.second + t + 2]++;
    }
    for (int32_t i = 0; i < model->n; i++) start[i + 2] += start[i + 1];
    pm_link *links = adjacency->links = PM_NEW(arena, pm_link, start[model->n + 1]);
    if (!links) return PM_NO_MEMORY;
    for (int64_t s = 0; s < n_spans; s++) {
        pm_span span = pm_span_at(model, s);
        for (int32_t t = 0; t < span.count; t++) {
            uint32_t slot = (uint32_t)(span.slot + t);
            if (model->weights[slot] == 0) continue;
            links[start[span.first + t + 1]++] = (pm_link){span.second + t, slot, 1};
            links[start[span.second + t + 1]++] = (pm_link){span.first + t, slot, 0};
        }
    }
    return PM_OK;
}

int pm_colour(const pm_adjacency *adjacency, int32_t n, int32_t *colours)
{
    pm_arena arena = {0};
    int32_t *barred_for = PM_NEW(&arena, int32_t, (int64_t)n + 1);
    if (!barred_for) return PM_NO_MEMORY;
    int n_colours = 0;
    for (int32_t i = 0; i < n; i++) {
        for (int64_t k = adjacency->start[i]; k < adjacency->start[i + 1]; k++)
            if (adjacency->links[k].neighbour < i) barred_for[colours[adjacency->links[k].neighbour]] = i + 1;
        int32_t colour = 0;
        while (barred_for[colour] == i + 1) colour++;
        colours[i] = colour;
        n_colours = PM_MAX(n_colours, colour + 1);
    }
    pm_arena_free(&arena);
    return n_colours;
}
