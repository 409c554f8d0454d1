/* From 16-bit flows to the float64 excess and the bound. */
#include "cut/rules.h"

enum { CHUNK = 128 };

/* The true flows of a band into the nodes from `first` on; 0 where it has no edge. */
static void band_flows(const pm_cut *cut, const pm_capacities *capacities, int32_t d, int64_t first,
                       int64_t count, double *restrict real)
{
    const pm_band *band = &cut->network->bands[d];
    int64_t from = PM_CLIP(band->step - first, 0, count), to = PM_CLIP(cut->network->n - first, from, count);
    const int16_t *flow = cut->flow + d * cut->network->plane + first;
    const double *ahead = pm_band_capacity(capacities, band, true),
                 *back = pm_band_capacity(capacities, band, false);
    int64_t slot = band->slot + first;
    double unit = capacities->unit;
    for (int64_t t = 0; t < from; t++) real[t] = 0;
    for (int64_t t = from; t < to; t++)
        real[t] = pm_real_flow(flow[t], unit, ahead[slot + t], back[slot + t]);
    for (int64_t t = to; t < count; t++) real[t] = 0;
}

static void band_inflow(const pm_cut *cut, const pm_capacities *capacities, int64_t first, int64_t count,
                        double *restrict inflow)
{
    double real[2 * CHUNK];
    memset(inflow, 0, (size_t)count * sizeof *inflow);
    for (int32_t d = 0; d < cut->network->n_bands; d++) {
        int64_t step = cut->network->bands[d].step, gap = PM_MIN(step, count);
        band_flows(cut, capacities, d, first, gap, real);
        band_flows(cut, capacities, d, first + step, count, real + gap);
        for (int64_t t = 0; t < count; t++) inflow[t] += real[t] - real[t + gap];
    }
}

static void list_inflow(const pm_cut *cut, const pm_capacities *capacities, int64_t first, int64_t count,
                        double *inflow)
{
    const pm_network *network = cut->network;
    for (int64_t t = 0; t < count; t++) {
        double sum = 0;
        for (int64_t k = network->arc_start[first + t]; k < network->arc_start[first + t + 1]; k++) {
            pm_arc arc = network->arcs[k];
            int16_t flow = cut->flow[arc.edge];
            if (flow)
                sum += (arc.outgoing ? -1 : 1) * pm_real_flow(flow, capacities->unit,
                                                              capacities->forward[arc.edge],
                                                              capacities->backward[arc.edge]);
        }
        inflow[t] = sum;
    }
}

double PM_ISA(pm_certify)(pm_cut *cut, const pm_cut_problem *problem, int64_t first, int64_t end)
{
    double sums[PM_LANES] = {0}, terms[CHUNK], total = 0;
    float noise[2 * CHUNK];
    double shifted[2 * CHUNK];
    for (; first < end; first += CHUNK) {
        int64_t count = PM_MIN(CHUNK, end - first);
        (cut->network->edges ? list_inflow : band_inflow)(cut, problem->capacities, first, count, terms);
        const double *costs = problem->costs + 2 * first;
        if (problem->noise) {
            memcpy(noise, cut->excess + first, (size_t)count * sizeof(double));
            for (int64_t t = 0; t < 2 * count; t++) shifted[t] = costs[t] - noise[t];
            costs = shifted;
        }
        double *restrict excess = cut->excess + first;

        for (int64_t t = 0; t < count; t++)
            terms[t] = settle(costs[2 * t], costs[2 * t + 1], terms[t], &excess[t]);
        set_sides(excess, count, cut->side + first);
        for (; count % PM_LANES; count++) terms[count] = 0;
        for (int64_t t = 0; t < count; t += PM_LANES)
            for (int l = 0; l < PM_LANES; l++) sums[l] += terms[t + l];
    }
    for (int l = 0; l < PM_LANES; l++) total += sums[l];
    return total;
}

double PM_ISA(pm_sum_cheapest)(const double *costs, int64_t n, double *size)
{
    double sums[PM_LANES] = {0}, sizes[PM_LANES] = {0}, sum = *size = 0;
    for (int64_t first = 0; first < n; first += PM_LANES)
        for (int64_t l = 0, count = PM_MIN(PM_LANES, n - first); l < count; l++) {
            double cost = PM_MIN(costs[2 * (first + l)], costs[2 * (first + l) + 1]);
            sums[l] += cost, sizes[l] += fabs(cost);
        }
    for (int l = 0; l < PM_LANES; l++) sum += sums[l], *size += sizes[l];
    return sum;
}
