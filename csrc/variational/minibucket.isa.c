/* The arithmetic of one bucket: float64 logarithms, with messages stored as float32 rounded upwards. */
#include "variational/minibucket.h"

#include "base/elementary.h"

#define LOWEST (-1e300)
#define LEAST_BELIEF 1e-300
#define LEAST_WEIGHT 0.01

/* Finds each entry of a clique in a table over some of its axes: at far[row] + near[column]. */
typedef struct {
    const int32_t *near, *far;
    int32_t n_rows, n_columns, size;
    int32_t run; /* this many columns at a time have consecutive offsets */
} projection;

PM_INLINE projection project(const pm_minibuckets *self, const pm_clique *c, uint32_t axes,
                             const pm_bucket_scratch *scratch)
{
    projection p = {scratch->near, scratch->far, 1, 1, 1, 1};
    scratch->near[0] = scratch->far[0] = 0;
    for (int32_t a = c->n_axes - 1; a >= 0; a--) {
        bool near = p.n_columns < 16 || (int64_t)p.n_columns * p.n_columns < c->size;
        int32_t *offsets = near ? scratch->near : scratch->far, count = near ? p.n_columns : p.n_rows;
        int32_t size = self->sizes[c->scope[a]], stride = axes >> a & 1 ? p.size : 0;
        for (int32_t k = 1; k < size; k++)
            for (int32_t t = 0; t < count; t++) offsets[k * count + t] = offsets[t] + k * stride;
        if (near && stride && p.run == p.n_columns) p.run *= size;
        *(near ? &p.n_columns : &p.n_rows) *= size;
        if (stride) p.size *= size;
    }
    return p;
}

/* table = values, or table += values. Few axes are involved, so most rows repeat the one before. */
PM_INLINE void spread(projection p, const double *restrict values, bool adding, double *restrict table,
                      double *restrict line)
{
    for (int32_t row = 0; row < p.n_rows; row++, table += p.n_columns) {
        if (row == 0 || p.far[row] != p.far[row - 1])
            for (int32_t t = 0; t < p.n_columns; t++) line[t] = values[p.far[row] + p.near[t]];
        for (int32_t t = 0; t < p.n_columns; t++) table[t] = adding ? table[t] + line[t] : line[t];
    }
}

/* Runs `statement` for each entry t + k and its offset at + k, in pieces contiguous on both sides. */
#define EACH_PIECE(p, length, statement)                                                                     \
    for (int32_t row = 0; row < (p).n_rows; row++)                                                           \
        for (int32_t column = 0; column < (p).n_columns; column += (length)) {                               \
            int64_t t = row * (p).n_columns + column, at = (p).far[row] + (p).near[column];                  \
            for (int32_t k = 0; k < (length); k++) statement;                                                \
        }
#define EACH_ENTRY(p, statement)                                                                             \
    if ((p).run >= 8 && (p).run % 4 != 0) {                                                                  \
        EACH_PIECE(p, (p).run, statement)                                                                    \
    } else if ((p).run % 4 == 0) {                                                                           \
        EACH_PIECE(p, 4, statement)                                                                          \
    } else {                                                                                                 \
        EACH_PIECE(p, 1, statement)                                                                          \
    }

static void add_message(projection p, const float *restrict message, double *restrict table)
{
    EACH_ENTRY(p, table[t + k] += message[at + k])
}

static void marginalise(projection p, const double *restrict table, double *restrict sums)
{
    for (int32_t t = 0; t < p.size; t++) sums[t] = LEAST_BELIEF;
    EACH_ENTRY(p, sums[at + k] += table[t + k])
}

static double greatest(const double *restrict values, int32_t count)
{
    double lanes[PM_LANES], top = -INFINITY;
    int32_t t = 0;
    if (count >= 2 * PM_LANES) {
        for (int l = 0; l < PM_LANES; l++) lanes[l] = -INFINITY;
        for (; t + PM_LANES <= count; t += PM_LANES)
            for (int l = 0; l < PM_LANES; l++) lanes[l] = PM_MAX(lanes[l], values[t + l]);
        for (int l = 0; l < PM_LANES; l++) top = PM_MAX(top, lanes[l]);
    }
    for (; t < count; t++) top = PM_MAX(top, values[t]);
    return top;
}

/* The clique's edges and its share of the unary, over the axes that they touch, which it gives. */
static uint32_t fill_own_terms(const pm_minibuckets *self, const pm_clique *c, double *restrict local,
                               double *restrict costs)
{
    const pm_model *model = self->model;
    int32_t place = c->scope[0], i = self->variables[place], n_rows = self->sizes[place];
    const uint16_t *labels = self->allowed + (int64_t)i * model->n_labels;
    uint32_t axes = 1;
    int32_t strides[PM_CLIQUE_AXES], length = 1;
    for (int32_t e = 0; e < c->n_terms; e++) axes |= 1u << c->terms[e].axis;
    for (int32_t a = c->n_axes - 1; a > 0; a--)
        if (axes >> a & 1) strides[a] = length, length *= self->sizes[c->scope[a]];
    strides[0] = length;
    for (int32_t k = 0; k < n_rows; k++, local += length) {
        double unary =
            model->unary[(int64_t)i * model->n_labels + labels[k]] / self->buckets[place].n_cliques;
        for (int32_t t = 0; t < length; t++) local[t] = -unary;
        for (const pm_term *term = c->terms; term < c->terms + c->n_terms; term++) {
            int32_t size = term->axis ? self->sizes[c->scope[term->axis]] : 1, stride = strides[term->axis];
            pm_edge_row(self, i, term->link, labels[k], size, costs);
            for (double *out = local; out < local + length; out += size * stride)
                if (stride == 1)
                    for (int32_t l = 0; l < size; l++) out[l] -= costs[l];
                else
                    for (int32_t l = 0; l < size; l++)
                        for (int32_t t = 0; t < stride; t++) out[l * stride + t] -= costs[l];
        }
    }
    return axes;
}

static void fill_table(const pm_minibuckets *self, const pm_clique *c, const pm_bucket_scratch *scratch)
{
    uint32_t axes = fill_own_terms(self, c, scratch->spare, scratch->pair);
    spread(project(self, c, axes, scratch), scratch->spare, false, scratch->table, scratch->pair);
    for (const pm_clique *child = c->children; child; child = child->sibling)
        add_message(project(self, c, child->in_parent, scratch), child->message, scratch->table);
    if (c->shared)
        spread(project(self, c, c->shared, scratch), c->shift, true, scratch->table, scratch->pair);
}

/* Leaves the clique's belief, scaled to a largest entry of 1, in `table`, and its logarithm in `spare`. */
static void fill_belief(const pm_minibuckets *self, const pm_clique *c, const pm_bucket_scratch *scratch)
{
    fill_table(self, c, scratch);
    double *restrict table = scratch->table, *restrict logs = scratch->spare, power = 1 / c->weight;
    int32_t length = c->size / self->sizes[c->scope[0]];
    for (int32_t at = 0; at < c->size; at += length)
        for (int32_t t = 0; t < length; t++) logs[at + t] = table[at + t] + c->message[t];
    double top = greatest(logs, c->size);
    top = PM_MAX(top, LOWEST);
    for (int32_t t = 0; t < c->size; t++) logs[t] = (logs[t] - top) * power, table[t] = pm_exp(logs[t]);
}

/* Of the eliminated variable given the others, after fill_belief. */
static double conditional_entropy(const pm_minibuckets *self, const pm_clique *c,
                                  const pm_bucket_scratch *scratch)
{
    int32_t length = c->size / self->sizes[c->scope[0]];
    const double *restrict belief = scratch->table, *restrict logs = scratch->spare;
    double *restrict mass = scratch->pair, *restrict terms = scratch->pair + length;
    for (int32_t t = 0; t < length; t++) mass[t] = LEAST_BELIEF, terms[t] = 0;
    for (int32_t at = 0; at < c->size; at += length)
        for (int32_t t = 0; t < length; t++)
            mass[t] += belief[at + t], terms[t] -= belief[at + t] * PM_MAX(logs[at + t], LOWEST);
    for (int32_t t = 0; t < length; t++) terms[t] += mass[t] * pm_log(mass[t]);
    double total = 0, entropy = 0;
    for (int32_t t = 0; t < length; t++) total += mass[t], entropy += terms[t];
    return entropy / total;
}

/* Moves each clique's belief on the shared axes towards their weighted geometric mean, and moves weight
 * to the cliques that know most about the variable. */
static void match(const pm_minibuckets *self, const pm_bucket *bucket, pm_steps steps,
                  const pm_bucket_scratch *scratch)
{
    int32_t size = bucket->shared_size, count = bucket->n_cliques;
    pm_clique *cliques = bucket->cliques;
    double *entropies = scratch->entropies, mean_entropy = 0;
    for (int32_t k = 0; k < count; k++) {
        double *logs = scratch->beliefs + (int64_t)k * size;
        fill_belief(self, &cliques[k], scratch);
        marginalise(project(self, &cliques[k], cliques[k].shared, scratch), scratch->table, logs);
        for (int32_t t = 0; t < size; t++) logs[t] = pm_log(logs[t]);
        entropies[k] = steps.weight > 0 ? conditional_entropy(self, &cliques[k], scratch) : 0;
        mean_entropy += cliques[k].weight * entropies[k];
    }
    double *restrict mean = scratch->table, *restrict last = cliques[count - 1].shift, total = 0;
    for (int32_t t = 0; t < size; t++) mean[t] = last[t] = 0;
    for (int32_t k = 0; k < count; k++)
        for (int32_t t = 0; t < size; t++)
            mean[t] += cliques[k].weight * scratch->beliefs[(int64_t)k * size + t];
    for (int32_t k = 0; k < count - 1; k++)
        for (int32_t t = 0; t < size; t++) {
            cliques[k].shift[t] +=
                steps.shift * cliques[k].weight * (mean[t] - scratch->beliefs[(int64_t)k * size + t]);
            last[t] -= cliques[k].shift[t];
        }
    for (int32_t k = 0; k < count; k++) {
        double pull = steps.weight * cliques[k].weight * (mean_entropy - entropies[k]) / (mean_entropy + 0.1);
        double weight = cliques[k].weight * pm_exp(PM_CLIP(pull, -0.5, 0.5));
        total += cliques[k].weight = PM_MAX(weight, LEAST_WEIGHT / count);
    }
    for (int32_t k = 0; k < count; k++) cliques[k].weight /= total;
}

/* Writes the message with a largest value of 0, and gives what that took off. */
static double eliminate(const pm_minibuckets *self, const pm_clique *c, const pm_bucket_scratch *scratch)
{
    fill_table(self, c, scratch);
    int32_t n_rows = self->sizes[c->scope[0]], length = c->size / n_rows;
    const double *restrict table = scratch->table;
    double *restrict out = scratch->spare, *restrict sums = scratch->pair;
    double weight = c->weight, power = 1 / weight;
    if (n_rows == 2) {
        for (int32_t t = 0; t < length; t++) {
            double a = table[t], b = table[length + t];
            out[t] = PM_MAX(a, b);
            sums[t] = 1 + pm_exp((PM_MIN(a, b) - PM_MAX(out[t], LOWEST)) * power);
        }
    } else {
        for (int32_t t = 0; t < length; t++) out[t] = table[t], sums[t] = 0;
        for (int32_t at = length; at < c->size; at += length)
            for (int32_t t = 0; t < length; t++) out[t] = PM_MAX(out[t], table[at + t]);
        for (int32_t at = 0; at < c->size; at += length)
            for (int32_t t = 0; t < length; t++)
                sums[t] += pm_exp((table[at + t] - PM_MAX(out[t], LOWEST)) * power);
    }
    for (int32_t t = 0; t < length; t++) out[t] += weight * pm_log(PM_MAX(sums[t], 1.0));
    double top = greatest(out, length), finite_top = PM_MAX(top, LOWEST);
    for (int32_t t = 0; t < length; t++) {
        double value = (out[t] - finite_top) * (1 - 0x1p-24);
        c->message[t] = (float)(value == -INFINITY ? value : PM_MAX(value, -1e38));
    }
    return top;
}

void PM_ISA(pm_bucket_forward)(const pm_minibuckets *self, int32_t place, pm_steps steps,
                               const pm_bucket_scratch *scratch)
{
    pm_bucket *bucket = &self->buckets[place];
    if (bucket->n_cliques > 1) match(self, bucket, steps, scratch);
    bucket->constant = 0;
    for (int32_t k = 0; k < bucket->n_cliques; k++)
        bucket->constant += eliminate(self, &bucket->cliques[k], scratch);
}

void PM_ISA(pm_bucket_backward)(const pm_minibuckets *self, int32_t place, const pm_bucket_scratch *scratch)
{
    const pm_bucket *bucket = &self->buckets[place];
    for (const pm_clique *c = bucket->cliques; c < bucket->cliques + bucket->n_cliques; c++) {
        if (c->children) fill_belief(self, c, scratch);
        for (const pm_clique *child = c->children; child; child = child->sibling) {
            projection p = project(self, c, child->in_parent, scratch);
            double *restrict sums = scratch->spare, weight = child->weight;
            float *restrict message = child->message;
            marginalise(p, scratch->table, sums);
            for (int32_t t = 0; t < p.size; t++) {
                /* Undoing a little less than was sent keeps rounding from reviving a hopeless entry. */
                double sent = message[t] == -INFINITY ? 0 : message[t] * (1 - 0x1p-22);
                message[t] = (float)(weight * pm_log(sums[t]) - sent);
            }
        }
    }
}
