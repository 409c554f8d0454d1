#include "cut/slices.h"

/* A hub pads its slice to its own length. One with a good part of all edges is left out, flows and all. */
PM_INLINE int32_t most_degree(const pm_network *network) { return (int32_t)(256 + network->n_flows / 8); }

PM_INLINE int32_t swept_degree(const pm_network *network, int32_t i)
{
    return pm_degree(network, i) <= most_degree(network) ? pm_degree(network, i) : 0;
}

/* By falling degree, so that a slice's first node has the most arcs. */
static int sort_nodes(pm_slices *self, const pm_network *network, pm_arena *arena)
{
    int32_t most = 0;
    for (int32_t i = 0; i < network->n; i++) most = PM_MAX(most, swept_degree(network, i));
    int32_t *next = PM_NEW(arena, int32_t, most + 1);
    if (!next) return PM_NO_MEMORY;
    for (int32_t i = 0; i < network->n; i++) next[swept_degree(network, i)]++;
    for (int32_t degree = most, at = 0; degree >= 0; degree--)
        at += next[degree], next[degree] = at - next[degree];
    for (int32_t i = 0; i < network->n; i++)
        self->node[self->place[i] = next[swept_degree(network, i)]++] = i;
    return PM_OK;
}

int pm_slices_build(pm_slices *self, const pm_network *network, pm_arena *arena)
{
    int64_t n = network->n, n_slices = pm_ceil_div(n, PM_TILE);
    *self = (pm_slices){.place = PM_NEW(arena, int32_t, n),
                        .node = PM_NEW(arena, int32_t, n),
                        .start = PM_NEW(arena, int64_t, n_slices + 1)};
    if (arena->failed || sort_nodes(self, network, arena) != PM_OK) return PM_NO_MEMORY;
    for (int64_t s = 0; s < n_slices; s++)
        self->start[s + 1] = self->start[s] + PM_TILE * swept_degree(network, self->node[s * PM_TILE]);

    int64_t n_cells = self->start[n_slices];
    self->other = PM_NEW(arena, int32_t, n_cells), self->arc = PM_NEW(arena, uint32_t, n_cells);
    int16_t **by_cell[] = {&self->gain, &self->inflow, &self->lowest, &self->highest};
    int16_t **by_node[] = {&self->slope, &self->pressure, &self->shown[0], &self->shown[1]};
    for (int k = 0; k < 4; k++)
        *by_cell[k] = PM_NEW(arena, int16_t, n_cells),
        *by_node[k] = PM_NEW(arena, int16_t, n_slices *PM_TILE);
    if (arena->failed) return PM_NO_MEMORY;
    pm_slices own = *self;
    for (int32_t i = 0, most = most_degree(network); i < n; i++) {
        int64_t cell = self->start[self->place[i] / PM_TILE] + self->place[i] % PM_TILE;
        const pm_arc *arc = network->arcs + network->arc_start[i], *end = arc + swept_degree(network, i);
        for (; arc < end; arc++, cell += PM_TILE) {
            own.other[cell] = own.place[arc->neighbour],
            own.arc[cell] = 2 * (uint32_t)arc->edge + arc->outgoing;
            /* An odd gain rounds the same way at both ends. */
            own.gain[cell] = pm_degree(network, arc->neighbour) <= most ? network->gain[arc->edge] | 1 : 0;
        }
    }
    return PM_OK;
}
