/* What happens at one node or one edge, shared by lanes of pixels and lanes of draws.
 *
 * Diffusion is a damped wave. Each node has a pressure that builds up with its excess, and flow
 * accelerates from high pressure to low. A wave crosses L nodes in about L sweeps, where plain
 * averaging needs L * L. Damping rises towards the end of a round, which leaves the excess spread
 * evenly over each region that unsaturated edges connect: then its sign is a minimum cut. */
#ifndef PM_RULES_H
#define PM_RULES_H

#include "cut/kernels.h"
#include "cut/vector.h"

/* Fractions are in units of 2^-15. */
PM_INLINE int16_t retention(int sweeps_left) { return (int16_t)(32767 - 5 * 32767 / (2 * sweeps_left + 4)); }

/* The wave is stable while gain * (sum of the ends' degrees) is under 2 (1 + retention). */
PM_INLINE int16_t gain_of_degrees(int64_t degrees)
{
    return (int16_t)PM_MIN(32767, 32767 * 3.7 / (double)degrees);
}
PM_INLINE int16_t gain_share(int16_t retained) { return (int16_t)(16384 + retained / 2); }

PM_INLINE vector next_pressure(vector pressure, vector retained, vector excess)
{
    return v_add_saturating(v_scale(pressure, retained), excess);
}

PM_INLINE vector next_flow(vector flow, vector from, vector to, vector gain, vector lowest, vector highest)
{
    vector pushed = v_add_saturating(flow, v_scale(v_sub_saturating(from, to), gain));
    return v_max(v_min(pushed, highest), lowest);
}

/* Sides are 0 or -1. A limit of PM_FLOW_LIMIT may stand for a larger capacity, so it never saturates. */
PM_INLINE int16_t violation(int16_t from, int16_t to, int16_t flow, int16_t ahead, int16_t back)
{
    int16_t open_ahead = -(int16_t)((flow < ahead) | (ahead == PM_FLOW_LIMIT));
    int16_t open_back = -(int16_t)(((int16_t)-flow < back) | (back == PM_FLOW_LIMIT));
    return (int16_t)((~from & to & open_ahead) | (from & ~to & open_back));
}

PM_INLINE int16_t rounded(float scaled)
{
    scaled = PM_MIN(scaled, 32767.0f);
    scaled = PM_MAX(scaled, -32767.0f);
    return (int16_t)pm_float_bits(scaled + 0x1.8p23f);
}

/* The scaled noise must be under 2^22. */
PM_INLINE int16_t noisy_slope(int16_t slope, const float noise[2], float scale)
{
    int32_t sum = slope + ((int32_t)pm_float_bits((noise[0] - noise[1]) * scale + 0x1.8p23f) - 0x4b400000);
    sum = PM_MIN(sum, 32767);
    return (int16_t)PM_MAX(sum, -32767);
}

/* A node's part of the bound. Sets its excess. */
PM_INLINE double settle(double cost0, double cost1, double inflow, double *excess)
{
    cost1 += inflow;
    *excess = cost1 - cost0;
    return PM_MIN(cost0, cost1);
}

/* The sign bit is the side, since a difference of equal numbers is +0. */
PM_INLINE void set_sides(const double *restrict excess, int64_t count, int16_t *restrict side)
{
    for (int64_t t = 0; t < count; t++) side[t] = (int16_t)((int32_t)(pm_double_bits(excess[t]) >> 32) >> 31);
}

#endif
