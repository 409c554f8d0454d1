#include "moves/layout.h"

enum { MOST_BANDS = 16 };

/* The place of an edge's offset, which joins the others if it is new; -1 if there is no room. */
static int band_of(const int32_t *edge, int32_t *offsets, int32_t *count)
{
    int32_t d = 0;
    while (d < *count && offsets[3 * d + 2] != edge[1] - edge[0]) d++;
    if (d == MOST_BANDS) return -1;
    if (d == *count) offsets[3 * (*count)++ + 2] = edge[1] - edge[0];
    return d;
}

const pm_model *pm_as_grid(const pm_model *model, pm_arena *arena)
{
    if (!model->edges || model->table_start) return model;
    int32_t *offsets = PM_NEW(arena, int32_t, 3 * MOST_BANDS), count = 0;
    pm_model *grid = PM_NEW(arena, pm_model, 1);
    if (!grid) return model;
    for (int64_t e = 0; e < model->n_slots; e++)
        if (band_of(model->edges + 2 * e, offsets, &count) < 0) return model;
    int64_t n_slots = (int64_t)count * model->n;
    double *weights = n_slots <= 3 * model->n_slots ? PM_NEW(arena, double, n_slots) : NULL;
    if (!weights) return model;
    for (int64_t e = 0; e < model->n_slots; e++) {
        const int32_t *edge = model->edges + 2 * e;
        double *weight = weights + (int64_t)band_of(edge, offsets, &count) * model->n + edge[0];
        if (*weight != 0) return model;
        *weight = model->weights[e];
    }
    *grid = *model;
    grid->edges = NULL, grid->weights = weights, grid->n_slots = n_slots;
    grid->shape[0] = grid->shape[1] = 1, grid->shape[2] = model->n;
    grid->offsets = offsets, grid->n_offsets = count;
    return grid;
}

void pm_layout_unary(const pm_layout *self, const double *given, double *unary)
{
    for (int64_t i = 0, n_labels = self->model.n_labels; i < self->model.n; i++)
        for (int64_t k = 0; k < n_labels; k++) *unary++ = given[self->origin[i] * n_labels + k];
}

int pm_layout_build(pm_layout *self, const pm_model *given, pm_arena *arena)
{
    *self = (pm_layout){*pm_as_grid(given, arena), NULL};
    if (!self->model.edges) return PM_OK;
    pm_arena scratch = {0};
    pm_adjacency adjacency;
    int32_t n = given->n, *origin = self->origin = PM_NEW(arena, int32_t, n);
    int32_t *edges = PM_NEW(arena, int32_t, 2 * given->n_slots), *place = PM_NEW(&scratch, int32_t, n);
    int32_t *counts = given->label_counts ? PM_NEW(arena, int32_t, n) : NULL;
    int64_t *table_start = given->table_start ? PM_NEW(arena, int64_t, given->n_slots) : NULL, n_edges = 0;
    double *weights = PM_NEW(arena, double, given->n_slots);
    double *unary = PM_NEW(arena, double, (int64_t)n * given->n_labels);
    int status;
    PM_TRY(pm_arena_status(arena));
    PM_TRY(pm_adjacency_build(&adjacency, given, &scratch));
    memset(place, -1, (size_t)n * sizeof *place);
    for (int32_t next = 0, placed = 0, root = 0; next < n; next++) {
        if (next == placed) {
            while (place[root] >= 0) root++;
            origin[place[root] = placed++] = root;
        }
        int32_t i = origin[next];
        if (counts) counts[next] = given->label_counts[i];
        for (int64_t k = adjacency.start[i]; k < adjacency.start[i + 1]; k++) {
            pm_link link = adjacency.links[k];
            if (place[link.neighbour] < 0) origin[place[link.neighbour] = placed++] = link.neighbour;
            if (place[link.neighbour] > next) continue;
            edges[2 * n_edges + !link.is_first] = next,
                                edges[2 * n_edges + link.is_first] = place[link.neighbour];
            if (table_start) table_start[n_edges] = given->table_start[link.slot];
            weights[n_edges++] = given->weights[link.slot];
        }
    }
    pm_layout_unary(self, given->unary, unary);
    self->model.unary = unary, self->model.label_counts = counts, self->model.table_start = table_start;
    self->model.edges = edges, self->model.weights = weights, self->model.n_slots = n_edges;
done:
    pm_arena_free(&scratch);
    return status;
}
