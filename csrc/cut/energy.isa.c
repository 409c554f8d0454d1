/* The energy of the sides, in float64. Most tiles have one side, and most edges are not cut. */
#include "cut/rules.h"

enum { SUMS = 4, ROOM = 512, FEW = 8 };

/* Scattered terms are listed first and read together, so that their cache misses overlap. */
typedef struct {
    const double *terms[ROOM];
    int count;
    double total;
} ledger;

static void settle(ledger *self)
{
    static const double zero = 0;
    double sums[SUMS] = {0};
    while (self->count % SUMS) self->terms[self->count++] = &zero;
    for (int t = 0; t < self->count; t += SUMS)
        for (int k = 0; k < SUMS; k++) sums[k] += *self->terms[t + k];
    self->total += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    self->count = 0;
}

/* Lists values[t * stride] for each member t of a tile. */
PM_INLINE void enter(ledger *self, const double *values, int stride, uint32_t members)
{
    if (self->count > ROOM - PM_TILE) settle(self);
    int count = self->count;
    for (; members; members &= members - 1) self->terms[count++] = values + stride * pm_lowest_bit(members);
    self->count = count;
}

static double node_costs(const double *costs, const int16_t *side, int64_t count)
{
    double sums[SUMS] = {0};
    int64_t t = 0;
    for (; t + SUMS <= count; t += SUMS)
        for (int k = 0; k < SUMS; k++) sums[k] += costs[2 * (t + k) - side[t + k]];
    for (; t < count; t++) sums[0] += costs[2 * t - side[t]];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Where few nodes differ from the rest, they correct the summary's sum. */
PM_INLINE void enter_nodes(const pm_cut *cut, const pm_cut_problem *problem, int64_t i, uint32_t sides,
                           ledger *paid, ledger *refunded)
{
    const double *costs = problem->costs + 2 * i;
    int n_ones = pm_count_bits(sides), common = n_ones > PM_TILE / 2;
    uint32_t others = common ? ~sides : sides;
    double sum = problem->summary ? problem->summary->tile_costs[2 * (i / PM_TILE) + common] : INFINITY;
    if (sum == INFINITY || PM_MIN(n_ones, PM_TILE - n_ones) > FEW) {
        paid->total += node_costs(costs, cut->side + i, PM_MIN(PM_TILE, cut->network->n - i));
        return;
    }
    paid->total += sum;
    if (others) enter(paid, costs + !common, 2, others), enter(refunded, costs + common, 2, others);
}

PM_INLINE void add_gaps(const float *gaps, const int16_t *side, double *restrict sums)
{
    float taken[PM_TILE];
    PM_LANE_LOOP
    for (int t = 0; t < PM_TILE; t++) taken[t] = pm_bits_float(pm_float_bits(gaps[t]) & (uint32_t)side[t]);
    PM_LANE_LOOP
    for (int l = 0; l < PM_LANES; l++) sums[l] += (double)taken[l] + taken[l + PM_LANES];
}

/* Those that end in a tile. */
PM_INLINE void enter_edges(const pm_cut *cut, const pm_capacities *capacities, int64_t i, uint32_t sides,
                           ledger *paid)
{
    const pm_network *network = cut->network;
    for (const pm_band *band = network->bands; band < network->bands + network->n_bands; band++) {
        uint32_t severed = tile_signs(cut->side + i - band->step) ^ sides;
        if (!severed) continue;
        severed &= pm_low_bits(network->n - i) & ~pm_low_bits(band->step - i);
        uint32_t along = capacities->forward == capacities->backward ? severed : severed & sides;
        enter(paid, pm_band_capacity(capacities, band, true) + (band->slot + i), 1, along);
        enter(paid, pm_band_capacity(capacities, band, false) + (band->slot + i), 1, severed ^ along);
    }
}

/* Of a range's share of the edges. */
static double list_costs(const pm_cut *cut, const pm_capacities *capacities, int64_t first, int64_t end)
{
    const pm_network *network = cut->network;
    const double *by_side[2] = {capacities->backward, capacities->forward};
    double sum = 0;
    for (int64_t e = network->arc_start[first] / 2; e < network->arc_start[end] / 2; e++) {
        int16_t from = cut->side[network->edges[2 * e]], to = cut->side[network->edges[2 * e + 1]];
        sum += pm_bits_double(pm_double_bits(by_side[-to][e]) & (uint64_t)(from ^ to));
    }
    return sum;
}

double PM_ISA(pm_cut_energy)(const pm_cut *cut, const pm_cut_problem *problem, int64_t first, int64_t end)
{
    ledger paid, refunded;
    double gaps[PM_LANES] = {0};
    paid.total = refunded.total = 0, paid.count = refunded.count = 0;
    for (int64_t i = first; i < end; i += PM_TILE) {
        uint32_t sides = tile_signs(cut->side + i);
        enter_nodes(cut, problem, i, sides, &paid, &refunded);
        if (problem->noise && sides) add_gaps(cut->gaps + i, cut->side + i, gaps);
        if (cut->network->edges)
            paid.total += list_costs(cut, problem->capacities, i, PM_MIN(i + PM_TILE, end));
        else
            enter_edges(cut, problem->capacities, i, sides, &paid);
    }
    settle(&paid), settle(&refunded);
    double total = paid.total - refunded.total;
    for (int l = 0; l < PM_LANES; l++) total -= gaps[l];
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
