#include "draws/noise.h"

enum { BLOCKS = 16, WORDS = BLOCKS * PM_RANDOM_BLOCK };

static void fill_exponentials(pm_key key, int64_t draw, int64_t first, int64_t count, float *restrict values)
{
    uint32_t words[WORDS];
    float whole[WORDS];
    while (count > 0) {
        int64_t skip = first % PM_RANDOM_BLOCK, part = PM_MIN(count, WORDS - skip);
        int64_t n_blocks = pm_ceil_div(skip + part, PM_RANDOM_BLOCK);
        PM_ISA(pm_random_words)(key, (uint64_t)draw, (uint64_t)first / PM_RANDOM_BLOCK, n_blocks, words);
        for (int64_t t = 0; t < part; t++) {
            pm_log_half half = pm_log_uniform_begin(words[skip + t]);
            values[t] = half.ratio, whole[t] = half.whole;
        }
        for (int64_t t = 0; t < part; t++) values[t] = -pm_log_end((pm_log_half){values[t], whole[t]});
        first += part, count -= part, values += part;
    }
}

/* Turns each variable's exponentials into shares of their sum, times exp(1 + 1/2 + ... + 1/(k - 1))
 * for k allowed labels, so that minus their logarithm is the centred noise. */
static void centre(const double *unary, int32_t n_labels, int64_t count, float *restrict values)
{
    if (n_labels == 2) {
        for (int64_t i = 0; i < count; i++) {
            float a = values[2 * i], b = values[2 * i + 1], share = 2.71828183f / (a + b);
            bool both = (unary[2 * i] < INFINITY) & (unary[2 * i + 1] < INFINITY);
            values[2 * i] = both ? a * share : 1, values[2 * i + 1] = both ? b * share : 1;
        }
        return;
    }
    int32_t known = 0;
    double factor = 1;
    for (int64_t i = 0; i < count; i++, unary += n_labels, values += n_labels) {
        double total = 0;
        int32_t allowed = 0;
        for (int32_t k = 0; k < n_labels; k++)
            if (unary[k] < INFINITY) total += values[k], allowed++;
        if (allowed != known) {
            double harmonic = 0;
            for (int32_t j = 1; j < allowed; j++) harmonic += 1.0 / j;
            known = allowed, factor = pm_exp(harmonic);
        }
        float share = (float)(factor / total);
        for (int32_t k = 0; k < n_labels; k++) values[k] = allowed > 1 ? values[k] * share : 1;
    }
}

void PM_ISA(pm_noise_fill)(const pm_noise *noise, const pm_model *model, int64_t draw, int64_t first,
                           int64_t count, float *restrict values)
{
    int32_t n_labels = model->n_labels;
    fill_exponentials(noise->key, draw, first * n_labels, count * n_labels, values);
    if (noise->centred) centre(model->unary + first * n_labels, n_labels, count, values);
    float shift = noise->centred ? 0 : (float)PM_EULER, scale = -noise->scale;
    for (int64_t at = 0; at < count * n_labels; at += WORDS) {
        int64_t size = PM_MIN(count * n_labels - at, WORDS);
        float whole[WORDS], *part = values + at;
        for (int64_t t = 0; t < size; t++) {
            pm_log_half half = pm_log_begin(part[t], false, 0);
            part[t] = half.ratio, whole[t] = half.whole + shift;
        }
        for (int64_t t = 0; t < size; t++) part[t] = pm_log_end((pm_log_half){part[t], whole[t]}) * scale;
    }
}

void PM_ISA(pm_noise_subtract)(const pm_noise *noise, const pm_model *model, int64_t draw,
                               float *restrict scratch, double *restrict unary)
{
    int64_t step = pm_noise_scratch(model) / model->n_labels;
    for (int64_t first = 0; first < model->n; first += step) {
        int64_t count = PM_MIN(step, model->n - first), at = first * model->n_labels;
        PM_ISA(pm_noise_fill)(noise, model, draw, first, count, scratch);
        for (int64_t t = 0; t < count * model->n_labels; t++)
            unary[at + t] = model->unary[at + t] - scratch[t];
    }
}
