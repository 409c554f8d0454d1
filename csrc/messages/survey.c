/* One look at a model's costs, to choose the arithmetic. */
#include "base/median.h"
#include "messages/network.h"

/* Beside a pairwise cost this many times the typical one, float32 leaves the rest too few digits. */
#define FLOAT_CONTRAST 3e4
#define FLOAT_RANGE 1e20
enum { SAMPLES = 63 };

typedef struct {
    double low, high, largest; /* the last is the greatest finite size */
} range;

static range range_of(const double *values, int64_t count)
{
    range found = {INFINITY, -INFINITY, 0};
    for (int64_t t = 0; t < count; t++) {
        double value = values[t], size = value < INFINITY ? fabs(value) : 0;
        found = (range){PM_MIN(found.low, value), PM_MAX(found.high, value), PM_MAX(found.largest, size)};
    }
    return found;
}

/* The median, over some variables, of the spread of their unary costs; 0 if they have none. */
static double typical_unary(const pm_model *model)
{
    double spreads[SAMPLES];
    int count = 0;
    for (int64_t s = 0; s < PM_MIN(SAMPLES, model->n); s++) {
        const double *costs = model->unary + s * 2654435761 % model->n * model->n_labels;
        double least = range_of(costs, model->n_labels).low, spread = 0;
        for (int32_t a = 0; a < model->n_labels; a++)
            if (costs[a] < INFINITY) spread = PM_MAX(spread, costs[a] - least);
        if (spread > 0) spreads[count++] = spread;
    }
    return pm_median(spreads, count);
}

static range shared_range(const pm_model *model)
{
    int64_t k = model->n_labels;
    if (model->kind == PM_TABLE) return range_of(model->tables, model->table_start ? 0 : k * k);
    double most = pm_pair_value(model, 0, 0, 0, model->n_labels - 1);
    return (range){0, most, most};
}

static bool is_symmetric(const pm_model *model)
{
    if (model->kind != PM_TABLE) return true;
    if (model->table_start) return false;
    for (int64_t a = 0, k = model->n_labels; a < k; a++)
        for (int64_t b = 0; b < a; b++)
            if (model->tables[a * k + b] != model->tables[b * k + a]) return false;
    return true;
}

pm_survey pm_survey_costs(const pm_model *model)
{
    pm_survey survey = {.attractive = true, .symmetric = is_symmetric(model)};
    range values = shared_range(model);
    double largest = 0, smallest = INFINITY, size = (double)model->n_labels * model->n_labels;
    for (int64_t s = 0, n_spans = pm_span_count(model); s < n_spans; s++) {
        pm_span span = pm_span_at(model, s);
        for (int32_t t = 0; t < span.count; t++) {
            double weight = model->weights[span.slot + t];
            if (weight == 0) continue;
            if (model->table_start) {
                size = (double)pm_label_count(model, span.first + t) * pm_label_count(model, span.second + t);
                values = range_of(model->tables + model->table_start[span.slot + t], (int64_t)size);
            }
            double a = pm_weighted(weight, values.low), b = pm_weighted(weight, values.high);
            survey.low = PM_MIN(survey.low, PM_MIN(a, b)), survey.high = PM_MAX(survey.high, PM_MAX(a, b));
            survey.least_sum += PM_MIN(a, b), survey.table_size += size;
            survey.weight = survey.n_edges++ == 0 || weight == survey.weight ? weight : NAN;
            survey.attractive &= weight > 0;
            if (weight == INFINITY) continue;
            double cost = fabs(weight) * values.largest;
            largest = PM_MAX(largest, fabs(weight) < FLOAT_RANGE ? cost : INFINITY);
            if (cost > 0) smallest = PM_MIN(smallest, cost);
        }
    }
    double typical = typical_unary(model);
    if (typical == 0) typical = smallest < INFINITY ? smallest : 1;
    /* A shared table is stored apart from the weights, so it must fit by itself. */
    bool values_fit =
        values.largest < FLOAT_RANGE && (values.largest == 0 || values.largest > 1 / FLOAT_RANGE);
    survey.fits_float = values_fit && largest <= FLOAT_CONTRAST * typical && largest < FLOAT_RANGE &&
                        typical > 1 / FLOAT_RANGE && typical < FLOAT_RANGE;
    return survey;
}

#define LEAST_QUANTUM 0x1p-12

static double quantum_of(const double *values, int64_t count, double quantum)
{
    for (int64_t t = 0; t < count && quantum > 0; t++) {
        double size = fabs(values[t]);
        /* Adding 2^52 quanta rounds to a whole number of them. */
        while (size < 0x1p52 * quantum && size + 0x1p52 * quantum - 0x1p52 * quantum != size)
            quantum = quantum > LEAST_QUANTUM ? quantum / 2 : 0;
    }
    return quantum;
}

double pm_cost_quantum(const pm_model *model)
{
    int64_t k = model->n_labels;
    double unary = quantum_of(model->unary, model->n * k, 1), values = 1;
    if (unary == 0) return 0;
    if (model->kind != PM_TABLE)
        values = quantum_of(&model->cap, 1, 1);
    else if (!model->table_start)
        values = quantum_of(model->tables, k * k, 1);
    for (int64_t s = 0; model->table_start && s < pm_span_count(model); s++) {
        pm_span span = pm_span_at(model, s);
        for (int32_t t = 0; t < span.count; t++)
            values = quantum_of(model->tables + model->table_start[span.slot + t],
                                (int64_t)pm_label_count(model, span.first + t) *
                                    pm_label_count(model, span.second + t),
                                values);
    }
    double pairs = values * quantum_of(model->weights, model->n_slots, 1);
    return PM_MIN(unary, pairs);
}
