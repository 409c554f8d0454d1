#include "allocator.h"

#include <stdatomic.h>
#include <stddef.h>

void *__real_calloc(size_t count, size_t size);
void __real_free(void *block);

static atomic_long failing = -1, calls, unfreed;

/* Relaxed, so that counting does not order the threads and so hide a race. */
static long add(atomic_long *counter, long amount)
{
    return atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

void allocator_fail_at(long index)
{
    failing = index;
    calls = 0;
    unfreed = 0;
}
long allocator_calls(void) { return calls; }
long allocator_unfreed(void) { return unfreed; }

void *__wrap_calloc(size_t count, size_t size)
{
    void *block = add(&calls, 1) == add(&failing, 0) ? NULL : __real_calloc(count, size);
    add(&unfreed, block != NULL);
    return block;
}

void __wrap_free(void *block)
{
    add(&unfreed, -(block != NULL));
    __real_free(block);
}
