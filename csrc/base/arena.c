#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "base/common.h"

enum { ALIGNMENT = 64, PAGE = 4096, HUGE_PAGE = 2 << 20 };

struct pm_block {
    struct pm_block *next;
};

void *pm_arena_take(pm_arena *arena, int64_t count, size_t size)
{
    bool fits = count >= 0 && (uint64_t)count <= SIZE_MAX / 2 / size;
    size_t bytes = fits ? (size_t)count * size + 2 * ALIGNMENT : 0;
    struct pm_block *block = fits && !arena->failed ? calloc(1, bytes) : NULL;
    if (!block) {
        arena->failed = true;
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    /* Faulting in small pages costs as much as a whole cut does. */
    if (bytes >= HUGE_PAGE) {
        size_t skip = PAGE - (uintptr_t)block % PAGE;
        madvise((char *)block + skip, bytes - skip, MADV_HUGEPAGE);
    }
#endif
    block->next = arena->blocks;
    arena->blocks = block;
    return (char *)block + ALIGNMENT - (uintptr_t)block % ALIGNMENT;
}

void pm_arena_free(pm_arena *arena)
{
    /* The arena may itself live in one of its blocks. */
    struct pm_block *block = arena->blocks;
    *arena = (pm_arena){0};
    while (block) {
        struct pm_block *next = block->next;
        free(block);
        block = next;
    }
}
