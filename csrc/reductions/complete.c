#include "reductions/complete.h"

enum { QUEUED = 1, IN_REACH = 2 };
enum { MOST_IN_REACH = 128 };

void pm_completion_init(pm_completion *self, const pm_signed_edges *edges, int32_t n, pm_arena *arena)
{
    *self = (pm_completion){.edges = edges,
                            .n = n,
                            .queue = PM_NEW(arena, int32_t, n),
                            .trail = PM_NEW(arena, int32_t, n),
                            .marks = PM_NEW(arena, uint8_t, n)};
}

PM_INLINE double link_cost(const pm_signed_edges *edges, pm_link link, int32_t own, int32_t other)
{
    int32_t first = link.is_first ? own : other;
    double cost = (first ? edges->backward : edges->forward)[link.slot];
    return (own ^ other) == edges->crossed[link.slot] ? 0 : cost;
}

#define FOR_LINKS(link, edges, i)                                                                            \
    for (const pm_link *link = (edges)->adjacency.links + (edges)->adjacency.start[i],                       \
                       *end_ = (edges)->adjacency.links + (edges)->adjacency.start[(i) + 1];                 \
         link < end_; link++)

/* Sets a label and all that hard constraints force with it, or nothing if they conflict. A choice that passes
 * leaves a possible model possible, as in 2-SAT (Even, Itai and Shamir 1976). Gives how many were set. */
static int32_t force(pm_completion *self, int32_t root, int32_t label)
{
    int32_t *labels = self->labels, count = 1;
    bool conflict = false;
    labels[self->trail[0] = root] = label;
    for (int32_t k = 0; k < count && !conflict; k++) {
        int32_t i = self->trail[k];
        conflict = self->costs[4 * (int64_t)i + labels[i]] == INFINITY;
        FOR_LINKS(link, self->edges, i)
        {
            int32_t j = link->neighbour, agreeing = labels[i] ^ self->edges->crossed[link->slot];
            if (link_cost(self->edges, *link, labels[i], !agreeing) < INFINITY) continue;
            if (labels[j] < 0) labels[self->trail[count++] = j] = agreeing;
            conflict |= labels[j] != agreeing;
        }
    }
    while (conflict && count) labels[self->trail[--count]] = -1;
    return count;
}

int pm_completion_guess(pm_completion *self, pm_run *run)
{
    memset(self->marks, 0, (size_t)self->n);
    for (int32_t root = 0, head = 0, tail = 0; root < self->n; root++) {
        if (self->labels[root] >= 0) continue;
        /* Breadth first, so that each choice follows those before it. */
        for (self->marks[self->queue[tail++] = root] = QUEUED; head < tail; head++) {
            int32_t i = self->queue[head];
            double costs[2] = {self->costs[4 * (int64_t)i], self->costs[4 * (int64_t)i + 1]};
            FOR_LINKS(link, self->edges, i)
            {
                int32_t j = link->neighbour;
                for (int label = 0; self->labels[j] >= 0 && label < 2; label++)
                    costs[label] += link_cost(self->edges, *link, label, self->labels[j]);
                if (!self->fixed[j] && !self->marks[j]) self->marks[self->queue[tail++] = j] = QUEUED;
            }
            if (head % 256 == 255 && pm_poll(run) != PM_OK) return PM_STOPPED;
            int32_t better = costs[1] < costs[0];
            if (self->labels[i] < 0 && !force(self, i, better) && !force(self, i, !better))
                return PM_INFEASIBLE;
        }
    }
    return PM_OK;
}

/* A change of energy, with the hard constraints counted apart so that a cluster can grow through them. */
typedef struct {
    double amount, size;
    int32_t broken, variable;
} change;

PM_INLINE void add_change(change *sum, double before, double after)
{
    sum->broken += (after == INFINITY) - (before == INFINITY);
    double step = (after < INFINITY ? after : 0) - (before < INFINITY ? before : 0);
    sum->amount += step, sum->size += fabs(step);
}

static change change_of_flip(const pm_completion *self, int32_t i, int *effort)
{
    change sum = {0, 0, 0, i};
    int32_t own = self->labels[i];
    add_change(&sum, self->costs[4 * (int64_t)i + own], self->costs[4 * (int64_t)i + !own]);
    FOR_LINKS(link, self->edges, i)
    {
        int32_t other = self->labels[link->neighbour];
        add_change(&sum, link_cost(self->edges, *link, own, other),
                   link_cost(self->edges, *link, !own, other));
        --*effort;
    }
    return sum;
}

PM_INLINE bool is_less(const change *a, const change *b)
{
    return a->broken != b->broken ? a->broken < b->broken : a->amount < b->amount;
}

/* Flips `root` and then whichever neighbour of the cluster costs least, and so on, and keeps the best start
 * of that sequence (Kernighan and Lin 1970). Gives its length, and leaves it in `trail`. */
static int32_t flip_cluster(pm_completion *self, int32_t root, int effort)
{
    change reach[MOST_IN_REACH], total = {0, 0, 0, 0};
    int32_t n_flipped = 0, n_reached = 1, kept = 0;
    double best = 0;
    reach[0] = change_of_flip(self, root, &effort), self->marks[root] |= IN_REACH;
    while (n_flipped < n_reached) {
        int32_t pick = n_flipped;
        for (int32_t k = pick + 1; k < n_reached; k++) pick = is_less(&reach[k], &reach[pick]) ? k : pick;
        change step = reach[pick];
        reach[pick] = reach[n_flipped], reach[n_flipped] = step;
        int32_t i = self->trail[n_flipped++] = step.variable, own = self->labels[i] ^= 1;
        total.amount += step.amount, total.size += step.size, total.broken += step.broken;
        if (total.broken == 0 && total.amount < best - 0x1p-40 * total.size)
            best = total.amount, kept = n_flipped;
        if (effort <= 0) break;
        FOR_LINKS(link, self->edges, i)
        {
            int32_t j = link->neighbour, other = self->labels[j];
            effort--;
            for (int32_t k = n_flipped; self->marks[j] & IN_REACH && k < n_reached; k++) {
                if (reach[k].variable != j) continue;
                add_change(&reach[k], link_cost(self->edges, *link, !own, !other),
                           link_cost(self->edges, *link, !own, other));
                add_change(&reach[k], link_cost(self->edges, *link, own, other),
                           link_cost(self->edges, *link, own, !other));
                break;
            }
        }
        FOR_LINKS(link, self->edges, i)
        {
            int32_t j = link->neighbour;
            if (self->fixed[j] || self->marks[j] & IN_REACH || n_reached == MOST_IN_REACH || effort <= 0)
                continue;
            reach[n_reached++] = change_of_flip(self, j, &effort), self->marks[j] |= IN_REACH;
        }
    }
    for (int32_t k = 0; k < n_reached; k++) self->marks[reach[k].variable] &= (uint8_t)~IN_REACH;
    while (n_flipped > kept) self->labels[self->trail[--n_flipped]] ^= 1;
    return kept;
}

PM_INLINE void enqueue(pm_completion *self, int32_t i, int64_t *tail)
{
    if (!self->fixed[i] && !self->marks[i]) self->marks[self->queue[(*tail)++ % self->n] = i] = QUEUED;
}

int pm_completion_improve(pm_completion *self, int effort, pm_run *run)
{
    int64_t tail = 0;
    memset(self->marks, 0, (size_t)self->n);
    for (int32_t i = 0; i < self->n; i++) enqueue(self, i, &tail);
    for (int64_t head = 0; head < tail; head++) {
        if (head % 256 == 255 && pm_poll(run) != PM_OK) return PM_STOPPED;
        int32_t root = self->queue[head % self->n];
        self->marks[root] = 0;
        for (int32_t k = 0, size = flip_cluster(self, root, effort); k < size; k++) {
            enqueue(self, self->trail[k], &tail);
            FOR_LINKS(link, self->edges, self->trail[k]) enqueue(self, link->neighbour, &tail);
        }
    }
    return PM_OK;
}
