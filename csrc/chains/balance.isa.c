/* Moves cost between a lattice's variables and edges, by min-sum messages. */
#include "chains/lattice.h"

/* In nats: balancing ends when as many passes again would not raise its lower bound by this much. */
#define SETTLED 0.25
enum { LEAST_PASSES = 10, EVEN_PASSES = 8, ROWS_AT_ONCE = 4, BAND_WIDTH = 144, POSTED_ROWS = 16 };
enum { UP, LEFT, DOWN, RIGHT, N_SIDES };

/* One pass. Bands of columns follow each other down the rows, or up them from the other side. */
typedef struct {
    const pm_lattice_costs *costs;
    double *messages; /* by variable, side and label: what that side's edge tells the variable */
    double *scratch;  /* by band */
    double *bounds;   /* by band: its part of the lower bound */
    int64_t *progress, n_bands;
    bool back, even;
} pass;

PM_INLINE int64_t scratch_size(int64_t k) { return pm_round_up(2 * k, 16); }

PM_INLINE double least_of(const double *values, int k)
{
    double least = values[0];
    for (int a = 1; a < k; a++) least = PM_MIN(least, values[a]);
    return least;
}

PM_INLINE void gather(const pass *self, int64_t i, int k, double *restrict belief)
{
    const double *own = self->costs->own + i * k, *in = self->messages + i * N_SIDES * k;
    for (int a = 0; a < k; a++)
        belief[a] = (own[a] + in[UP * k + a] + in[DOWN * k + a]) + (in[LEFT * k + a] + in[RIGHT * k + a]);
}

PM_INLINE int64_t neighbour(const pm_lattice_costs *costs, int64_t i, int side)
{
    return i + (side < DOWN ? -1 : 1) * (side % 2 ? 1 : costs->width);
}

PM_INLINE double *table_on(const pm_lattice_costs *costs, int64_t i, int side, int k)
{
    return (side % 2 ? costs->right : costs->down) + (side < DOWN ? neighbour(costs, i, side) : i) * k * k;
}

/* Passes a share of the belief through one edge. Gives the constant that it took out. */
PM_INLINE double send(const pass *self, int64_t i, int side, int k, double share, const double *belief,
                      double *restrict sent)
{
    const double *table = table_on(self->costs, i, side, k), *in = self->messages + (i * N_SIDES + side) * k;
    int along = side < DOWN ? 1 : k, across = side < DOWN ? k : 1;
    for (int b = 0; b < k; b++) sent[b] = table[b * across] + (share * belief[0] - in[0]);
    for (int a = 1; a < k; a++) {
        double given = share * belief[a] - in[a];
        for (int b = 0; b < k; b++) sent[b] = PM_MIN(sent[b], table[a * along + b * across] + given);
    }
    double least = least_of(sent, k);
    double *out = self->messages + (neighbour(self->costs, i, side) * N_SIDES + (side ^ 2)) * k;
    for (int b = 0; b < k; b++) out[b] = sent[b] - least;
    return least;
}

/* Passing cost onward, as TRW-S does, carries it far; the last passes spread it evenly. */
PM_INLINE double visit(const pass *self, int64_t y, int64_t x, int k, double *restrict scratch)
{
    const pm_lattice_costs *costs = self->costs;
    int64_t i = y * costs->width + x;
    bool earlier = self->back || self->even, later = !self->back || self->even;
    double share = self->even ? 0.25 : 0.5, kept = 1, bound = 0, *sent = scratch + k;
    gather(self, i, k, scratch);
    if (earlier && y > 0) bound += send(self, i, UP, k, share, scratch, sent), kept -= share;
    if (earlier && x > 0) bound += send(self, i, LEFT, k, share, scratch, sent), kept -= share;
    if (later && y + 1 < costs->height) bound += send(self, i, DOWN, k, share, scratch, sent), kept -= share;
    if (later && x + 1 < costs->width) bound += send(self, i, RIGHT, k, share, scratch, sent), kept -= share;
    return bound + kept * least_of(scratch, k);
}

/* Each variable waits for the one before it, so a few rows go together, each a column behind the last. */
PM_INLINE double visit_rows(const pass *shared, int64_t top, int64_t first, int64_t end, int k,
                            double *restrict scratch)
{
    pm_lattice_costs costs = *shared->costs;
    pass self = *shared;
    self.costs = &costs;
    int64_t n_rows = PM_MIN(ROWS_AT_ONCE, costs.height - top);
    double bound = 0;
    for (int64_t front = first; front < end + n_rows - 1; front++)
        for (int64_t r = PM_MAX(0, front - end + 1); r < PM_MIN(n_rows, front - first + 1); r++) {
            int64_t y = top + r, x = front - r;
            bound += visit(&self, self.back ? costs.height - 1 - y : y, self.back ? costs.width - 1 - x : x,
                           k, scratch);
        }
    return bound;
}

static int visit_band(void *argument, int64_t band, pm_run *run)
{
    const pass *self = argument;
    int64_t width = self->costs->width, height = self->costs->height;
    int64_t first = band * width / self->n_bands, end = (band + 1) * width / self->n_bands;
    int k = self->costs->n_labels, status = PM_OK;
    double bound = 0, two[4], three[6], *scratch = self->scratch + band * scratch_size(k);
    for (int64_t top = 0; top < height; top += POSTED_ROWS) {
        PM_TRY(band ? pm_await(run, &self->progress[band - 1], top + 1) : PM_OK);
        for (int64_t y = top; y < PM_MIN(top + POSTED_ROWS, height); y += ROWS_AT_ONCE)
            bound += k == 2   ? visit_rows(self, y, first, end, 2, two)
                     : k == 3 ? visit_rows(self, y, first, end, 3, three)
                              : visit_rows(self, y, first, end, k, scratch);
        pm_post(run, &self->progress[band], top + 1);
        PM_TRY(pm_poll(run));
    }
    self->bounds[band] = bound;
done:
    return status;
}

/* Writes the messages into the costs, with a quarter of each belief on each of its edges. */
static void settle(const pass *self, int64_t y, int64_t x, double *restrict belief)
{
    const pm_lattice_costs *costs = self->costs;
    int k = costs->n_labels;
    int64_t i = y * costs->width + x;
    bool has[N_SIDES] = {y > 0, x > 0, y + 1 < costs->height, x + 1 < costs->width};
    gather(self, i, k, belief);
    double least = least_of(belief, k), kept = 1;
    for (int side = 0; side < N_SIDES; side++) {
        if (!has[side]) continue;
        double *table = table_on(costs, i, side, k), *restrict given = belief + k;
        for (int a = 0; a < k; a++)
            given[a] = (belief[a] - least) / 4 - self->messages[(i * N_SIDES + side) * k + a];
        for (int a = 0; a < k; a++)
            for (int b = 0; b < k; b++) table[a * k + b] += given[side < DOWN ? b : a];
        kept -= 0.25;
    }
    for (int a = 0; a < k; a++) costs->own[i * k + a] = kept * (belief[a] - least);
}

int PM_ISA(pm_lattice_balance)(const pm_lattice_costs *costs, int most_passes, pm_run *run)
{
    pm_arena arena = {0};
    int64_t k = costs->n_labels, n_bands = pm_ceil_div(costs->width, BAND_WIDTH);
    pass self = {.costs = costs, .n_bands = n_bands};
    self.messages = PM_NEW(&arena, double, N_SIDES * k * costs->height * costs->width);
    self.scratch = PM_NEW(&arena, double, scratch_size(k) * n_bands);
    self.bounds = PM_NEW(&arena, double, n_bands), self.progress = PM_NEW(&arena, int64_t, n_bands);
    int status;
    PM_TRY(pm_arena_status(&arena));
    double last = 0;
    for (int done = 0, n_passes = most_passes; done < n_passes + EVEN_PASSES; done++) {
        self.back = done % 2, self.even = done >= n_passes;
        memset(self.progress, 0, (size_t)n_bands * sizeof *self.progress);
        PM_TRY(pm_parallel(run, n_bands, visit_band, &self));
        double bound = 0;
        for (int64_t band = 0; band < n_bands; band++) bound += self.bounds[band];
        if (!self.even && done >= LEAST_PASSES && (bound - last) * done < SETTLED) n_passes = done + 1;
        last = bound;
    }
    for (int64_t y = 0; y < costs->height; y++) {
        for (int64_t x = 0; x < costs->width; x++) settle(&self, y, x, self.scratch);
        PM_TRY(pm_poll(run));
    }
done:
    pm_arena_free(&arena);
    return status;
}
