/* Sum-product: sweeps until the messages stand still, damped if they do not settle by themselves. */
#include "messages/messages.h"
#include "messages/sweep.h"

enum { PATIENCE = 16, ROWS_BETWEEN_POLLS = 1 << 18 };

static int converge(pm_sweep *sweep, double *scratch, pm_beliefs *beliefs, pm_run *run)
{
    const pm_layout *layout = &sweep->network->layout;
    double tolerance = layout->width == 1 ? 1e-10 : 2e-5, least_change = INFINITY;
    int32_t done = 0, idle = 0;
    int status = PM_OK;
    pm_totals totals;
    for (beliefs->converged = false; !beliefs->converged && done < beliefs->iterations; done++) {
        PM_TRY(pm_sweep_run(sweep, PM_PASS_FORWARD, 2, scratch, &totals, run));
        beliefs->converged = layout->is_forest || totals.change <= tolerance;
        idle = totals.change < least_change ? 0 : idle + 1;
        least_change = PM_MIN(least_change, totals.change);
        if (idle == PATIENCE) sweep->damping = 0.5;
        pm_advance(run, 1);
    }
    beliefs->iterations = done;
done:
    return status;
}

static int normalise(double *costs, int64_t n_rows, int64_t length, pm_run *run)
{
    for (int64_t row = 0, step = PM_MAX(1, ROWS_BETWEEN_POLLS / length); row < n_rows; row += step) {
        if (!PM_KERNEL(run, pm_softmin_rows)(costs + row * length, PM_MIN(step, n_rows - row), length))
            return PM_INFEASIBLE;
        if (pm_poll(run) != PM_OK) return PM_STOPPED;
    }
    return PM_OK;
}

/* Each edge's cost plus the beliefs of its ends without each other's message. */
static int edge_beliefs(const pm_sweep *sweep, double *table, pm_run *run)
{
    const pm_model *model = sweep->network->model;
    int64_t k = model->n_labels;
    int status = PM_OK;
    for (int64_t s = 0, n_spans = pm_span_count(model); s < n_spans; s++) {
        pm_span span = pm_span_at(model, s);
        for (int32_t t = 0; t < span.count; t++) {
            int64_t slot = span.slot + t, i = span.first + t, j = span.second + t;
            bool joined = model->weights[slot] != 0;
            const double *rows = joined ? sweep->cavities + 2 * slot * k : sweep->beliefs + i * k;
            const double *columns = joined ? rows + k : sweep->beliefs + j * k;
            for (int32_t a = 0; a < k; a++)
                for (int32_t b = 0; b < k; b++) {
                    double cost = rows[a] + columns[b];
                    table[(t * k + a) * k + b] =
                        cost < INFINITY ? cost + pm_pair_cost(model, slot, j, a, b) : cost;
                }
        }
        PM_TRY(normalise(table, span.count, k * k, run));
        table += span.count * k * k;
    }
done:
    return status;
}

int pm_sum_product(const pm_model *model, pm_beliefs *beliefs, pm_run *run)
{
    pm_arena arena = {0};
    pm_network network;
    pm_sweep sweep;
    pm_totals totals;
    int status;
    PM_TRY(pm_network_build(&network, model, PM_SUM_PRODUCT, &arena, run));
    PM_TRY(pm_sweep_open(&sweep, &network, &arena));
    double *scratch = PM_NEW(&arena, double, pm_sweep_threads(&network, run) * pm_scratch_size(&network));
    if (!network.layout.is_forest)
        sweep.previous = pm_arena_take(&arena, network.message_size, pm_real_size(&network));
    if (beliefs->edge_probabilities)
        sweep.cavities = PM_NEW(&arena, double, 2 * model->n_slots * model->n_labels);
    PM_TRY(pm_arena_status(&arena));

    sweep.unary = model->unary;
    PM_TRY(pm_sweep_run(&sweep, PM_PASS_LOAD, 1, scratch, &totals, run));
    PM_TRY(converge(&sweep, scratch, beliefs, run));
    sweep.beliefs = beliefs->probabilities;
    PM_TRY(pm_sweep_run(&sweep, PM_PASS_FORWARD, 1, scratch, &totals, run));
    if (beliefs->edge_probabilities) PM_TRY(edge_beliefs(&sweep, beliefs->edge_probabilities, run));
    PM_TRY(normalise(beliefs->probabilities, model->n, model->n_labels, run));
    beliefs->exact = network.layout.is_forest;
done:
    pm_arena_free(&arena);
    return status;
}
