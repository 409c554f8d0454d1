#include "reductions/complete.h"

void pm_completion_init(pm_completion *self, const pm_signed_flow *flow, pm_arena *arena)
{
    int32_t n = flow->graph->network.n;
    *self = (pm_completion){.flow = flow,
                            .queue = PM_NEW(arena, int32_t, n),
                            .trail = PM_NEW(arena, int32_t, n),
                            .queued = PM_NEW(arena, uint8_t, n),
                            .place = PM_NEW(arena, uint8_t, n),
                            .change = PM_NEW(arena, double, n),
                            .coupling = PM_NEW(arena, double, flow->graph->network.n_flows)};
}

/* Sets a label and all that hard constraints force with it, or nothing if they conflict. A choice that passes
 * leaves a possible model possible, as in 2-SAT (Even, Itai and Shamir 1976). Gives how many were set. */
static int32_t force(pm_completion *self, int32_t root, int32_t label)
{
    int32_t *labels = self->labels, count = 1;
    bool conflict = false;
    labels[self->trail[0] = root] = label;
    for (int32_t k = 0; k < count && !conflict; k++) {
        int32_t i = self->trail[k];
        PM_FOR_ARCS(arc, self->flow->graph, i)
        {
            int32_t j = arc->head, agreeing = labels[i] ^ arc->crossed;
            if (self->flow->residual[arc->first ^ labels[i]] < INFINITY) continue;
            if (labels[j] < 0) labels[self->trail[count++] = j] = agreeing;
            conflict |= labels[j] != agreeing;
        }
    }
    while (conflict && count) labels[self->trail[--count]] = -1;
    return count;
}

int pm_completion_guess(pm_completion *self, pm_run *run)
{
    const pm_signed_flow *flow = self->flow;
    int32_t n = flow->graph->network.n, *labels = self->labels;
    for (int32_t i = 0; i < n; i++) self->queued[i] = flow->labels[i] >= 0;
    for (int32_t root = 0, head = 0, tail = 0; root < n; root++) {
        if (labels[root] >= 0) continue;
        /* Breadth first, so that each choice follows those before it. */
        for (self->queued[self->queue[tail++] = root] = true; head < tail; head++) {
            int32_t i = self->queue[head];
            double costs[2] = {0, 0};
            PM_FOR_ARCS(arc, flow->graph, i)
            {
                /* A neighbour without a label may take either. */
                int32_t j = arc->head;
                for (int a = 0; a < 2; a++)
                    if (labels[j] != (a ^ arc->crossed))
                        costs[a] += PM_MIN(flow->residual[arc->first ^ a], 1e290) * (labels[j] < 0 ? 0.5 : 1);
                if (!self->queued[j]) self->queued[self->queue[tail++] = j] = true;
            }
            if (head % 256 == 255 && pm_poll(run) != PM_OK) return PM_STOPPED;
            int32_t better = costs[1] < costs[0];
            if (labels[i] < 0 && !force(self, i, better) && !force(self, i, !better)) return PM_INFEASIBLE;
        }
    }
    return PM_OK;
}
