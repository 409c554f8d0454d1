/* Drawing from the mini-buckets' distribution, one labelling to a lane. */
#include "variational/minibucket.h"

#define EACH_LANE for (int l = 0; l < PM_PROPOSALS; l++)

typedef double lanes[PM_PROPOSALS];

static void subtract_edge(const pm_minibuckets *self, int32_t place, pm_link link, const uint16_t *state,
                          lanes *restrict own)
{
    const pm_model *model = self->model;
    int32_t i = self->variables[place], far = self->places[link.neighbour], far_size = self->sizes[far];
    const uint16_t *labels = self->allowed + (int64_t)i * model->n_labels;
    const uint16_t *far_labels = self->allowed + (int64_t)link.neighbour * model->n_labels;
    const uint16_t *picks = state + (int64_t)far * PM_PROPOSALS;
    for (int32_t k = 0; k < self->sizes[place]; k++) {
        lanes costs;
        if (far_size > PM_PROPOSALS) {
            EACH_LANE own[k][l] -= pm_link_cost(model, i, link, labels[k], far_labels[picks[l]]);
            continue;
        }
        pm_edge_row(self, i, link, labels[k], far_size, costs);
        EACH_LANE own[k][l] -= costs[picks[l]];
    }
}

static void add_message(const pm_minibuckets *self, const pm_clique *child, const uint16_t *state,
                        lanes *restrict logits)
{
    int32_t at[PM_PROPOSALS] = {0}, stride = 1;
    for (int32_t a = child->n_axes - 1; a > 1; a--) {
        const uint16_t *picks = state + (int64_t)child->scope[a] * PM_PROPOSALS;
        EACH_LANE at[l] += picks[l] * stride;
        stride *= self->sizes[child->scope[a]];
    }
    for (int32_t k = 0; k < self->sizes[child->scope[1]]; k++)
        EACH_LANE logits[k][l] += child->message[k * stride + at[l]];
}

void PM_ISA(pm_bucket_propose)(const pm_minibuckets *self, int32_t place, const uint32_t *words,
                               uint16_t *state, double *scratch, double *restrict log_weights)
{
    const pm_bucket *bucket = &self->buckets[place];
    int64_t row = (int64_t)self->variables[place] * self->model->n_labels;
    int32_t size = self->sizes[place];
    lanes *restrict own = (lanes *)scratch, *restrict logits = own + size;
    for (int32_t k = 0; k < size; k++) {
        double unary = self->model->unary[row + self->allowed[row + k]];
        EACH_LANE own[k][l] = -unary, logits[k][l] = 0;
    }
    for (const pm_clique *c = bucket->cliques; c < bucket->cliques + bucket->n_cliques; c++) {
        for (int32_t e = 0; e < c->n_terms; e++) subtract_edge(self, place, c->terms[e].link, state, own);
        for (const pm_clique *child = c->children; child; child = child->sibling)
            add_message(self, child, state, logits);
    }

    /* `own` becomes the running sum of the unscaled probabilities, and `logits` what ln w gains. */
    lanes top, total = {0};
    EACH_LANE top[l] = -1e300;
    for (int32_t k = 0; k < size; k++) EACH_LANE
        {
            logits[k][l] += own[k][l];
            top[l] = PM_MAX(top[l], logits[k][l]);
        }
    for (int32_t k = 0; k < size; k++) EACH_LANE
        {
            double logit = logits[k][l] - top[l];
            logits[k][l] = logit == -INFINITY ? logit : own[k][l] - logit;
            own[k][l] = total[l] += pm_exp(logit);
        }
    uint16_t *picks = state + (int64_t)place * PM_PROPOSALS;
    if (words) {
        lanes threshold, below = {0};
        EACH_LANE threshold[l] =
            total[l] * (1 - 0x1p-52) * (pm_uniform(words[l]) + (int32_t)words[PM_PROPOSALS + l] * 0x1p-64);
        for (int32_t k = 0; k < size - 1; k++) EACH_LANE below[l] += own[k][l] <= threshold[l] ? 1.0 : 0.0;
        EACH_LANE picks[l] = (uint16_t)(int32_t)below[l];
    }
    EACH_LANE total[l] = pm_log(PM_MAX(total[l], 1.0));
    EACH_LANE log_weights[l] += total[l] + logits[picks[l]][l];
}
