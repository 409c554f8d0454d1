#include "base/model.h"

enum { BLOCK = 256 };

/* Terms gather in a block, whose plain sum joins a compensated total. */
typedef struct {
    double terms[BLOCK];
    int count;
    pm_sum total;
    bool forbidden;
} tally;

static void flush(tally *sum)
{
    double lanes[PM_LANES] = {0}, block = 0;
    while (sum->count % PM_LANES) sum->terms[sum->count++] = 0;
    for (int t = 0; t < sum->count; t += PM_LANES)
        for (int l = 0; l < PM_LANES; l++) lanes[l] += sum->terms[t + l];
    for (int l = 0; l < PM_LANES; l++) block += lanes[l];
    if (block == INFINITY)
        sum->forbidden = true;
    else
        pm_sum_add(&sum->total, block);
    sum->count = 0;
}

PM_INLINE double *reserve(tally *sum, int count)
{
    if (sum->count + count > BLOCK) flush(sum);
    sum->count += count;
    return sum->terms + sum->count - count;
}

/* `kind` is a constant at each call, which lets the loop vectorise. */
PM_INLINE void pair_costs(const pm_model *model, int kind, pm_span span, const int32_t *labels,
                          double *restrict costs)
{
    pm_model fixed = *model;
    fixed.kind = kind;
    const int32_t *first = labels + span.first, *second = labels + span.second;
    for (int64_t t = 0; t < span.count; t++) {
        double weight = fixed.weights[span.slot + t];
        costs[t] = kind == PM_POTTS
                       ? (first[t] != second[t] ? weight : 0)
                       : pm_pair_cost(&fixed, span.slot + t, span.second + t, first[t], second[t]);
    }
}

double PM_ISA(pm_energy)(const pm_model *model, const double *unary, const int32_t *labels)
{
    tally sum = {.count = 0};
    for (int64_t i = 0; i < model->n; i += BLOCK) {
        int count = (int)PM_MIN(BLOCK, model->n - i);
        double *costs = reserve(&sum, count);
        for (int t = 0; t < count; t++) costs[t] = unary[(i + t) * model->n_labels + labels[i + t]];
    }
    for (int64_t s = 0, n_spans = pm_span_count(model); s < n_spans; s++) {
        pm_span span = pm_span_at(model, s);
        if (span.count == 1) {
            *reserve(&sum, 1) =
                pm_pair_cost(model, span.slot, span.second, labels[span.first], labels[span.second]);
            continue;
        }
        for (int32_t t = 0; t < span.count; t += BLOCK) {
            pm_span part = {span.slot + t, span.first + t, span.second + t, PM_MIN(BLOCK, span.count - t)};
            double *costs = reserve(&sum, part.count);
            switch (model->kind) {
            case PM_POTTS: pair_costs(model, PM_POTTS, part, labels, costs); break;
            case PM_LINEAR: pair_costs(model, PM_LINEAR, part, labels, costs); break;
            case PM_QUADRATIC: pair_costs(model, PM_QUADRATIC, part, labels, costs); break;
            default: pair_costs(model, PM_TABLE, part, labels, costs);
            }
        }
    }
    flush(&sum);
    return sum.forbidden ? INFINITY : pm_sum_value(sum.total);
}
