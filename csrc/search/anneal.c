/* Simulated annealing (Kirkpatrick et al. 1983), for what relaxations cannot round. Schedules run on
 * counted work and a fixed key, so the result depends on the model alone. */
#include <stdlib.h>

#include "base/random.h"
#include "search/search.h"

enum { MOST_REPLICAS = 16, THRESHOLDS = 4096, SAMPLES = 255, WORK_BETWEEN_POLLS = 1 << 20 };
/* Work is counted in labels tried and costs updated. */
#define USUAL_WORK 2e8
#define MOST_SWEEPS 2e4
#define LEAST_SWEEPS 100.0
/* A large model is annealed only if its gap is this share of what changing every label would cost. */
#define FRUSTRATED 3e-3

typedef struct {
    const pm_landscape *landscape;
    const int32_t *start;
    int32_t *replicas;
    double stiffness, penalty, work;
    int n_replicas;
    float thresholds[THRESHOLDS];
} job;

/* Adds to each neighbour's costs what they gain as variable i goes from label `from` (or none, -1) to `to`.
 */
static void shift_fields(const job *self, int32_t i, int32_t from, int32_t to, double *fields)
{
    const pm_model *model = self->landscape->model;
    const pm_adjacency *adjacency = self->landscape->adjacency;
    for (int64_t k = adjacency->start[i]; k < adjacency->start[i + 1]; k++) {
        pm_link link = adjacency->links[k];
        double *field = fields + (int64_t)link.neighbour * model->n_labels;
        for (int32_t b = 0, count = pm_label_count(model, link.neighbour); b < count; b++) {
            double gained = pm_link_cost(model, i, link, to, b);
            double lost = from < 0 ? 0 : pm_link_cost(model, i, link, from, b);
            field[b] += PM_MIN(gained, self->penalty) - PM_MIN(lost, self->penalty);
        }
    }
}

/* Each label's cost, given the labels of the neighbours. */
static int fill_fields(const job *self, const int32_t *labels, double *fields, pm_run *run)
{
    const pm_model *model = self->landscape->model;
    memcpy(fields, self->landscape->unary, (size_t)model->n * (size_t)model->n_labels * sizeof *fields);
    for (int32_t i = 0; i < model->n; i++) {
        shift_fields(self, i, -1, labels[i], fields);
        if (i % 256 == 0 && pm_poll(run) != PM_OK) return PM_STOPPED;
    }
    return PM_OK;
}

static int anneal_replica(void *argument, int64_t index, pm_run *run)
{
    const job *self = argument;
    const pm_model *model = self->landscape->model;
    const int64_t *start = self->landscape->adjacency->start;
    int32_t *labels = self->replicas + index * model->n;
    pm_arena arena = {0};
    double *fields = PM_NEW(&arena, double, (int64_t)model->n * model->n_labels);
    int status;
    PM_TRY(pm_arena_status(&arena));
    memcpy(labels, self->start, (size_t)model->n * sizeof *labels);
    PM_TRY(fill_fields(self, labels, fields, run));

    /* The right temperature is not known, so the replicas start from several. */
    static const double heats[] = {0.4, 0.2, 0.8, 0.1};
    double hottest = self->stiffness * heats[index % 4], next_poll = 0;
    uint32_t words[PM_RANDOM_BLOCK];
    uint64_t n_words = 0;
    for (double spent = 0; spent < self->work;) {
        double temperature = hottest * (1.02 - spent / self->work);
        uint32_t at = 0, stride = 0;
        for (int32_t i = 0; i < model->n; i++) {
            /* A fresh walk through the table of thresholds costs far less than fresh thresholds. */
            if (i % 64 == 0) {
                if (n_words % PM_RANDOM_BLOCK == 0)
                    PM_KERNEL(run, pm_random_words)((pm_key){{0}}, (uint64_t)index + 1,
                                                    n_words / PM_RANDOM_BLOCK, 1, words);
                at = words[n_words++ % PM_RANDOM_BLOCK], stride = at >> 16 | 1;
            }
            const double *field = fields + (int64_t)i * model->n_labels;
            int32_t label = labels[i], count = pm_label_count(model, i);
            for (int32_t a = 0; a < count; a++)
                if (a != labels[i] &&
                    field[a] - field[label] < temperature * self->thresholds[(at += stride) % THRESHOLDS])
                    label = a;
            spent += count;
            if (label != labels[i]) {
                shift_fields(self, i, labels[i], label, fields);
                labels[i] = label, spent += (double)(start[i + 1] - start[i]) * (model->n_labels + 1);
            }
            if (spent < next_poll) continue;
            next_poll = spent + WORK_BETWEEN_POLLS;
            PM_TRY(pm_poll(run));
        }
    }
    status = pm_search_descend(self->landscape, labels, run);
done:
    pm_arena_free(&arena);
    return status;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median cost of a variable's cheapest change that costs something; 0 if there is none. Forbidden
 * pairs count as free, since annealing may pass through them. */
static double stiffness_of(const pm_landscape *landscape, const int32_t *labels)
{
    const pm_model *model = landscape->model;
    const pm_adjacency *adjacency = landscape->adjacency;
    double rises[SAMPLES];
    int count = 0;
    for (int64_t s = 0; s < PM_MIN(SAMPLES, model->n); s++) {
        int32_t i = (int32_t)(s * 2654435761 % model->n);
        const double *unary = landscape->unary + (int64_t)i * model->n_labels;
        double least = INFINITY;
        for (int32_t a = 0; a < pm_label_count(model, i); a++) {
            double rise = unary[a] - unary[labels[i]];
            for (int64_t k = adjacency->start[i]; k < adjacency->start[i + 1]; k++) {
                pm_link link = adjacency->links[k];
                double step = pm_link_cost(model, i, link, a, labels[link.neighbour]) -
                              pm_link_cost(model, i, link, labels[i], labels[link.neighbour]);
                rise += isfinite(step) ? step : 0;
            }
            if (fabs(rise) > 0) least = PM_MIN(least, fabs(rise));
        }
        if (least < INFINITY) rises[count++] = least;
    }
    qsort(rises, (size_t)count, sizeof *rises, ascending);
    return count ? rises[count / 2] : 0;
}

int pm_search_anneal(const pm_landscape *landscape, double gap, int32_t *labels, pm_run *run)
{
    const pm_model *model = landscape->model;
    job self = {.landscape = landscape, .start = labels, .stiffness = stiffness_of(landscape, labels)};
    double sweep = (double)model->n * model->n_labels;
    if (self.stiffness == 0) self.stiffness = gap < INFINITY ? gap / model->n : 1;
    double work = PM_MIN(USUAL_WORK, MOST_REPLICAS * MOST_SWEEPS * sweep);
    if (gap < FRUSTRATED * self.stiffness * model->n) {
        work /= 8;
        if (work < 4 * LEAST_SWEEPS * sweep) return PM_OK;
    }
    self.n_replicas = 2 * (int)PM_CLIP(work / (20 * LEAST_SWEEPS * sweep), 1, MOST_REPLICAS / 2);
    self.work = PM_MAX(work / self.n_replicas, LEAST_SWEEPS * sweep);
    self.penalty = 1e4 * self.stiffness - landscape->least_pair;

    uint32_t words[THRESHOLDS];
    PM_KERNEL(run, pm_random_words)((pm_key){{0}}, 0, 0, THRESHOLDS / PM_RANDOM_BLOCK, words);
    for (int t = 0; t < THRESHOLDS; t++) self.thresholds[t] = pm_exponential(words[t]);
    pm_arena arena = {0};
    self.replicas = PM_NEW(&arena, int32_t, (int64_t)self.n_replicas * model->n);
    int status;
    PM_TRY(pm_arena_status(&arena));
    PM_TRY(pm_parallel(run, self.n_replicas, anneal_replica, &self));
    for (int64_t r = 0; r < 2 * self.n_replicas; r++)
        PM_TRY(pm_search_cross(landscape, self.replicas + r % self.n_replicas * model->n, labels, run));
    status = pm_search_descend(landscape, labels, run);
done:
    pm_arena_free(&arena);
    return status;
}
