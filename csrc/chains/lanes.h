/* What the kernels on batches share. */
#ifndef PM_CHAINS_LANES_H
#define PM_CHAINS_LANES_H

#include "chains/chains.h"

/* A loop that has been unrolled is no longer vectorised. */
#if defined(__GNUC__) && !defined(__clang__)
#define EACH_LANE(l) _Pragma("GCC unroll 1") for (int l = 0; l < PM_LANES; l++)
#else
#define EACH_LANE(l) for (int l = 0; l < PM_LANES; l++)
#endif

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

/* Adds a value for each lane to the lanes' groups. */
PM_INLINE void add_to_groups(float *restrict groups, int n_groups, const float *restrict values)
{
    if (n_groups == PM_LANES) {
        EACH_LANE(l) groups[l] += values[l];
        return;
    }
    for (int first = 0; first < PM_LANES; first += n_groups)
        for (int g = 0; g < n_groups; g++) groups[g] += values[first + g];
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
