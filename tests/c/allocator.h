/* Stands between the core and calloc, by the linker's --wrap=calloc and --wrap=free. */
#ifndef PM_TEST_ALLOCATOR_H
#define PM_TEST_ALLOCATOR_H

/* Makes allocation number `index` from now fail, or none if that is negative. */
void allocator_fail_at(long index);

/* Both count from the last allocator_fail_at. */
long allocator_calls(void);
long allocator_unfreed(void);

#endif
