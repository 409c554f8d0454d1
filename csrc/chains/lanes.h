/* What the kernels on batches share. */
#ifndef PM_CHAINS_LANES_H
#define PM_CHAINS_LANES_H

/* GCC would unroll the loops over lanes, fuse them or turn them into memset, and then not vectorise. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-loop-unroll-and-jam", "no-tree-loop-distribute-patterns", "fp-contract=off")
#define EACH_LANE(l) _Pragma("GCC unroll 1") for (int l = 0; l < PM_LANES; l++)
#else
#define EACH_LANE(l) for (int l = 0; l < PM_LANES; l++)
#endif

#include "chains/chains.h"

#define LANES_OF(array, i) ((array) + (int64_t)(i) * PM_LANES)

/* xoshiro128++ (Blackman and Vigna 2021) in every lane, seeded by one block of the counter-based
 * generator, which would itself cost more than the update that it serves. */
typedef struct {
    uint32_t words[PM_RANDOM_BLOCK];
} lane_random;

PM_INLINE uint32_t next_word(lane_random *random, int l)
{
    uint32_t *s = random->words + l;
    uint32_t a = s[0], b = s[PM_LANES], c = s[2 * PM_LANES] ^ a, d = s[3 * PM_LANES], sum = a + d;
    d ^= b;
    s[0] = a ^ d, s[PM_LANES] = b ^ c, s[2 * PM_LANES] = c ^ b << 9, s[3 * PM_LANES] = d << 11 | d >> 21;
    return (sum << 7 | sum >> 25) + a;
}

/* exp(-cost) for a cost >= 0, with relative error under 3e-7 (1 + cost), and exactly 0 from about 44 on,
 * which keeps slow subnormal numbers out of later products. Twice as fast as pm_expf. */
PM_INLINE float boltzmann(float cost)
{
    int32_t bits = (int32_t)pm_float_bits(cost), limit = (int32_t)pm_float_bits(44.0f);
    float power = pm_bits_float((uint32_t)PM_MIN(bits, limit)) * -1.44269504f, shifted = power + 0x1.8p23f;
    float r = power - (shifted - 0x1.8p23f), square = r * r;
    float high = (0.055507338f + r * 0.009671509f) + square * 0.001326470f;
    float series = (1 + r * 0.693146978f) + square * (0.240222421f + r * high);
    return pm_bits_float((pm_float_bits(series) + (pm_float_bits(shifted) << 23)) &
                         -(uint32_t)(bits < limit));
}

/* Adds a value for each lane to the lanes' groups. */
PM_INLINE void add_to_groups(float *restrict groups, int n_groups, const float *restrict values)
{
    if (n_groups == PM_LANES) {
        EACH_LANE(l) groups[l] += values[l];
        return;
    }
    for (int g = 0; g < PM_FEW_GROUPS; g++)
        groups[g] += (values[g] + values[g + 4]) + (values[g + 8] + values[g + 12]);
}

/* Runs a task of about n_sweeps sweeps for each batch: side by side, or in turn with all the threads
 * where one sweep can keep them busy. */
int pm_for_batches(const pm_sampler *sampler, int64_t n_batches, int64_t n_sweeps, pm_task task,
                   void *argument, pm_run *run);

/* The doubles of scratch that pm_sweep_chunk needs. */
PM_INLINE int64_t pm_sweep_scratch(const pm_sampler *sampler)
{
    return (int64_t)sampler->model->n_labels * (PM_LANES + 4);
}

PM_DECLARE_KERNEL(void, pm_sweep_chunk,
                  (const pm_sampler *sampler, const pm_pass *pass, int32_t chunk, pm_label *state,
                   double *scratch));

/* The part of each lane's gap that belongs to some variables and their edges to lower ones. */
PM_DECLARE_KERNEL(void, pm_gap_range,
                  (const pm_sampler *sampler, int32_t first, int32_t last, const pm_label *state,
                   double *gaps));

#endif
