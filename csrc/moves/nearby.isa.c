/* Diffusion around the negative nodes alone. A label competes for a small part of most pictures, and the
 * long rounds are needed only there. */
#include "cut/rules.h"
#include "moves/search.h"

enum { TILE = PM_PLANE_ALIGN, BATCH = 32 };

/* Lists the tiles within `radius` steps along each band of a negative node. */
static int32_t list_tiles(pm_move_search *self, int radius)
{
    const pm_network *network = &self->setup->network;
    int32_t n_tiles = (int32_t)pm_ceil_div(network->n, TILE), *tiles = self->component, count = 0;
    uint8_t *near = (uint8_t *)self->found, *spread = near + n_tiles;
    for (int32_t t = 0; t < n_tiles; t++) {
        int16_t any = 0;
        for (int k = 0; k < TILE; k++) any |= self->cut.side[(int64_t)t * TILE + k];
        near[t] = any != 0;
    }
    for (int32_t d = 0; d < network->n_bands; d++) {
        memcpy(spread, near, (size_t)n_tiles);
        for (int64_t k = 1, last = 0; k <= radius; k++) {
            int64_t shift = (k * network->bands[d].step + TILE / 2) / TILE;
            if (shift >= n_tiles) break;
            if (shift == last) continue;
            for (int64_t t = 0; t < n_tiles - shift; t++) near[t] |= spread[t + shift];
            for (int64_t t = 0; t < n_tiles - shift; t++) near[t + shift] |= spread[t];
            last = shift;
        }
    }
    for (int32_t t = 0; t < n_tiles; t++) tiles[count] = t * TILE, count += near[t];
    return count;
}

PM_INLINE void sweep(pm_move_search *self, int32_t n_bands, const int32_t *tiles, int32_t count,
                     int sweeps_left)
{
    const pm_network *network = &self->setup->network;
    const pm_band *bands = network->bands;
    int64_t plane = network->plane, steps[2] = {bands[0].step, bands[n_bands > 1].step};
    int16_t kept = retention(sweeps_left), *pressure = self->cut.side, *flows = self->cut.flow;
    const int16_t *slope = self->cut.slope, *limits = self->rounded.ahead, *open = self->open;
    vector retained = v_all(kept),
           gain = v_scale(v_all(gain_of_degrees(4 * n_bands)), v_all(gain_share(kept)));
    for (int32_t first = 0; first < count; first += BATCH) {
        int32_t end = PM_MIN(first + BATCH, count);
        for (int32_t t = first; t < end; t++)
            for (int64_t k = 0, i = tiles[t]; k < TILE; k += WIDTH, i += WIDTH) {
                vector excess = v_load(slope + i);
                for (int32_t d = 0; d < n_bands; d++) {
                    const int16_t *flow = flows + d * plane + i;
                    excess = v_add_saturating(
                        excess, v_sub(v_load(flow), v_load(flow + (d < 2 ? steps[d] : bands[d].step))));
                }
                v_store(pressure + i, next_pressure(v_load(pressure + i), retained, excess));
            }
        for (int32_t t = first; t < end; t++)
            for (int64_t k = 0, i = tiles[t]; k < TILE; k += WIDTH, i += WIDTH)
                for (int32_t d = 0; d < n_bands; d++) {
                    int64_t at = d * plane + i, tail = i - (d < 2 ? steps[d] : bands[d].step);
                    vector limit = v_load(limits + at);
                    v_store(flows + at,
                            next_flow(v_load(flows + at), v_load(pressure + tail), v_load(pressure + i),
                                      v_min(gain, v_load(open + tail)), v_sub(v_all(0), limit), limit));
                }
    }
}

static void set_tiles(int16_t *plane, const int32_t *tiles, int32_t count, int16_t value)
{
    for (int32_t t = 0; t < count; t++)
        for (int k = 0; k < TILE; k++) plane[tiles[t] + k] = value;
}

int PM_ISA(pm_move_diffuse_nearby)(pm_move_search *self, int sweeps, int64_t *swept, int64_t *violations,
                                   pm_run *run)
{
    const pm_network *network = &self->setup->network;
    int32_t count = list_tiles(self, 4 + sweeps / 10), *tiles = self->component;
    int status = PM_OK;
    if ((int64_t)count * TILE > network->n / 3 * 2) return PM_OK;
    *swept = (int64_t)count * TILE * network->n_bands;
    /* Edges that enter from outside get no gain, and keep their flow. */
    set_tiles(self->open, tiles, count, INT16_MAX);
    set_tiles(self->cut.side, tiles, count, 0);
    for (int left = PM_MIN(sweeps, PM_MOST_SWEEPS); left > 0; left--) {
        PM_TRY(pm_poll(run));
        if (network->n_bands == 2)
            sweep(self, 2, tiles, count, left);
        else
            sweep(self, network->n_bands, tiles, count, left);
    }
    PM_ISA(pm_guess_sides)(&self->cut, 0, network->n);
    *violations = PM_ISA(pm_scan)(&self->cut, &self->rounded, 0, network->n, NULL);
done:
    set_tiles(self->open, tiles, count, 0);
    return status;
}
