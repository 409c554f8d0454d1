#include "moves/terms.h"

int pm_move_round(const pm_move_search *self, const pm_move_lanes *lanes, pm_run *run)
{
    const pm_move_setup *setup = self->setup;
    double scale = 1 / setup->unit, slopes[PM_TARGET_LANES];
    link edge;
    for (int32_t i = 0; i < setup->network.n; i++) {
        if (i % 4096 == 4095 && pm_poll(run) != PM_OK) return PM_STOPPED;
        int32_t a = self->labels[i], degree = pm_degree(&setup->network, i),
                n_labels = pm_label_count(setup->model, i);
        for (int32_t l = 0; l < lanes->count; l++)
            slopes[l] = lanes->targets[l] == a ? INFINITY : unary_change(self, i, lanes->targets[l]);
        for (int32_t rank = 0; rank < degree; rank++) {
            if (!find_link(setup, i, rank, &edge)) continue;
            double most = PM_MOST_INFLOW / PM_MAX(degree, pm_degree(&setup->network, edge.neighbour));
            for (int32_t l = 0; l < lanes->count; l++) {
                int32_t target = lanes->targets[l];
                split parts =
                    target == a || target >= n_labels ? (split){0, 0, 0} : split_link(self, &edge, a, target);
                double limit = PM_MIN(parts.own, parts.other) * scale;
                slopes[l] += parts.slope;
                if (edge.outgoing) lanes->limit[edge.flow * lanes->stride + l] = (int16_t)PM_MIN(limit, most);
            }
        }
        for (int32_t l = 0; l < lanes->count; l++) {
            double slope = PM_CLIP(slopes[l] * scale, -32767, 32767);
            int32_t whole = (int32_t)slope;
            lanes->slope[(int64_t)i * lanes->stride + l] = (int16_t)(whole - (whole > slope));
        }
    }
    return PM_OK;
}
