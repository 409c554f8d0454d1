#include "base/random.h"

#define MIX(a, b, rotation) (a += b, b = (b << rotation | b >> (32 - rotation)) ^ a)
#define TWO_ROUNDS(r0, r1, r2, r3) (MIX(x0, x1, r0), MIX(x2, x3, r1), MIX(x0, x3, r2), MIX(x2, x1, r3))
#define INJECT(s) (x0 += k[s % 5], x1 += k[(s + 1) % 5], x2 += k[(s + 2) % 5], x3 += k[(s + 3) % 5] + s)
#define ODD_ROUNDS(s) (TWO_ROUNDS(10, 26, 11, 21), TWO_ROUNDS(13, 27, 23, 5), INJECT(s))
#define EVEN_ROUNDS(s) (TWO_ROUNDS(6, 20, 17, 11), TWO_ROUNDS(25, 10, 18, 20), INJECT(s))

void PM_ISA(pm_random_words)(pm_key key, uint64_t stream, uint64_t first_block, int64_t n_blocks,
                             uint32_t *restrict words)
{
    const uint32_t *w = key.words;
    const uint32_t k[5] = {w[0], w[1], w[2], w[3], 0x1BD11BDAu ^ w[0] ^ w[1] ^ w[2] ^ w[3]};
    for (int64_t b = 0; b < n_blocks; b++, words += PM_RANDOM_BLOCK) {
        uint64_t counter = (first_block + (uint64_t)b) * PM_LANES;
        for (uint32_t l = 0; l < PM_LANES; l++) {
            uint32_t x0 = (uint32_t)counter + l, x1 = (uint32_t)(counter >> 32);
            uint32_t x2 = (uint32_t)stream, x3 = (uint32_t)(stream >> 32);
            INJECT(0), ODD_ROUNDS(1), EVEN_ROUNDS(2), ODD_ROUNDS(3), EVEN_ROUNDS(4), ODD_ROUNDS(5);
            words[l] = x0, words[PM_LANES + l] = x1, words[2 * PM_LANES + l] = x2,
            words[3 * PM_LANES + l] = x3;
        }
    }
}
