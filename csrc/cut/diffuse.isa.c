/* The 16-bit kernels on bands. Between rounds `side` holds sides, and within one, pressures. */
#include "cut/rules.h"

enum { CHUNK = 512 };

void PM_ISA(pm_round_limits)(const double *restrict capacities, double unit, int64_t count,
                             int16_t *restrict limits)
{
    double scale = 1 / unit, limit = PM_FLOW_LIMIT;
    for (int64_t t = 0; t < count; t++) {
        double scaled = PM_MIN(capacities[t] * scale, limit), nearest = scaled + 0x1p52;
        limits[t] = (int16_t)(pm_double_bits(nearest) + (nearest - 0x1p52 < scaled));
    }
}

void PM_ISA(pm_load_slopes)(pm_cut *cut, const pm_cut_problem *problem, int64_t first, int64_t end)
{
    float scale = (float)(1 / problem->capacities->unit), noise[2 * CHUNK];
    for (; first < end; first += CHUNK) {
        int64_t count = PM_MIN(CHUNK, end - first);
        const double *restrict costs = problem->costs + 2 * first;
        int16_t *restrict slope = cut->slope + first;
        if (!problem->noise) {
            for (int64_t t = 0; t < count; t++)
                slope[t] = rounded((float)(costs[2 * t + 1] - costs[2 * t]) * scale);
            continue;
        }
        PM_ISA(pm_noise_fill)(problem->noise, problem->model, problem->draw, first, count, noise);
        memcpy(cut->excess + first, noise, (size_t)count * sizeof(double));
        for (int64_t t = 0; t < count; t++)
            slope[t] = noisy_slope(problem->slope[first + t], noise + 2 * t, scale);
    }
}

/* Up to GROUP bands share a pass, with their number a constant so that it unrolls. */
enum { GROUP = 4 };

typedef struct {
    int16_t *flow;
    const int16_t *ahead, *back;
    int64_t plane, step[GROUP];
} group;

PM_INLINE group group_at(const pm_cut *cut, const pm_capacities *capacities, int first_band, int size)
{
    int64_t plane = cut->network->plane, at = first_band * plane;
    group bands = {cut->flow + at, capacities->ahead + at, capacities->back + at, plane, {0}};
    for (int d = 0; d < size; d++) bands.step[d] = cut->network->bands[first_band + d].step;
    return bands;
}

PM_INLINE vector add_inflow(vector excess, const group *bands, int size, int64_t i)
{
    for (int d = 0; d < size; d++) {
        const int16_t *flow = bands->flow + d * bands->plane + i;
        excess = v_add_saturating(excess, v_sub_saturating(v_load(flow), v_load(flow + bands->step[d])));
    }
    return excess;
}

PM_INLINE void press(const group *bands, int size, const int16_t *slope, int16_t *pressure, vector retained,
                     int64_t first, int64_t end)
{
    for (int64_t i = first; i < end; i += WIDTH)
        v_store(pressure + i,
                next_pressure(v_load(pressure + i), retained, add_inflow(v_load(slope + i), bands, size, i)));
}

PM_INLINE void push(const group *bands, int size, bool symmetric, const int16_t *pressure, vector gain,
                    int64_t first, int64_t end)
{
    for (int64_t i = first; i < end; i += WIDTH) {
        vector to = v_load(pressure + i);
        for (int d = 0; d < size; d++) {
            int64_t at = d * bands->plane + i;
            vector ahead = v_load(bands->ahead + at), back = symmetric ? ahead : v_load(bands->back + at);
            v_store(bands->flow + at,
                    next_flow(v_load(bands->flow + at), v_load(pressure + i - bands->step[d]), to, gain,
                              v_sub(v_all(0), back), ahead));
        }
    }
}

/* Gives the slopes plus the inflow of all bands from `first_band` on, indexed from `first`. */
static const int16_t *partial_excess(const pm_cut *cut, int first_band, int64_t first, int64_t end,
                                     int16_t *buffer)
{
    const pm_network *network = cut->network;
    const int16_t *excess = cut->slope + first;
    for (int d = first_band; d < network->n_bands; d++, excess = buffer) {
        group band = {.flow = cut->flow + d * network->plane + first, .step = {network->bands[d].step}};
        for (int64_t t = 0; t < end - first; t += WIDTH)
            v_store(buffer + t, add_inflow(v_load(excess + t), &band, 1, t));
    }
    return excess;
}

PM_INLINE void sweep(pm_cut *cut, const pm_capacities *capacities, int size, int sweeps_left, int64_t first,
                     int64_t end)
{
    int n_bands = cut->network->n_bands;
    int16_t *pressure = cut->side, buffer[CHUNK], kept = retention(sweeps_left);
    vector retained = v_all(kept),
           gain = v_scale(v_all(gain_of_degrees(4 * n_bands)), v_all(gain_share(kept)));
    group bands = group_at(cut, capacities, 0, size);
    for (int64_t stop; first < end; first = stop) {
        stop = PM_MIN(first + CHUNK, end);
        const int16_t *slope =
            size < GROUP ? cut->slope + first : partial_excess(cut, size, first, stop, buffer);
        group from_first = bands;
        from_first.flow += first;
        press(&from_first, size, slope, pressure + first, retained, 0, stop - first);
        if (capacities->ahead == capacities->back)
            push(&bands, size, true, pressure, gain, first, stop);
        else
            push(&bands, size, false, pressure, gain, first, stop);
        for (int d = size; size == GROUP && d < n_bands; d++) {
            group band = group_at(cut, capacities, d, 1);
            push(&band, 1, false, pressure, gain, first, stop);
        }
    }
}

void PM_ISA(pm_sweep)(pm_cut *cut, const pm_capacities *capacities, int sweeps_left, int64_t first,
                      int64_t end)
{
    switch (cut->network->n_bands) {
    case 0: break;
    case 1: sweep(cut, capacities, 1, sweeps_left, first, end); break;
    case 2: sweep(cut, capacities, 2, sweeps_left, first, end); break;
    case 3: sweep(cut, capacities, 3, sweeps_left, first, end); break;
    default: sweep(cut, capacities, GROUP, sweeps_left, first, end);
    }
}

void PM_ISA(pm_guess_sides)(pm_cut *cut, int64_t first, int64_t end)
{
    int16_t buffer[CHUNK];
    for (; first < end; first += CHUNK) {
        int64_t count = PM_MIN(CHUNK, end - first);
        const int16_t *restrict excess = partial_excess(cut, 0, first, first + count, buffer);
        int16_t *restrict side = cut->side + first;
        for (int64_t t = 0; t < count; t++) side[t] = excess[t] < 0 ? -1 : 0;
    }
}

int64_t PM_ISA(pm_scan)(const pm_cut *cut, const pm_capacities *capacities, int64_t first, int64_t end,
                        pm_finisher *finisher)
{
    const pm_network *network = cut->network;
    int64_t total = 0;
    for (; first < end; first += CHUNK) {
        int64_t count = pm_round_up(PM_MIN(CHUNK, end - first), PM_PLANE_ALIGN);
        for (int32_t d = 0; d < network->n_bands; d++) {
            int64_t at = d * network->plane + first, step = network->bands[d].step;
            const int16_t *to = cut->side + first, *from = to - step, *flow = cut->flow + at;
            const int16_t *ahead = capacities->ahead + at, *back = capacities->back + at;
            int16_t found[CHUNK], n_found = 0;
            for (int64_t t = 0; t < count; t++) {
                found[t] = violation(from[t], to[t], flow[t], ahead[t], back[t]);
                n_found = (int16_t)(n_found - found[t]);
            }
            total += n_found;
            for (int64_t t = 0; finisher && n_found; t += 8) {
                uint64_t eight[2];
                memcpy(eight, found + t, sizeof eight);
                for (int64_t u = t; (eight[0] | eight[1]) && u < t + 8; u++)
                    if (found[u])
                        pm_finisher_seed(finisher, (int32_t)(first + u - (to[u] ? 0 : step))), n_found--;
            }
        }
    }
    return total;
}
