/* The powers of ten, to 128 bits, by which floats become digits and digits become floats. */
#include "powers.h"

/* Each step rounds down. With 64 bits to spare, the errors never reach the bits that are kept. */
#define LIMBS 6

/* Multiplies a number, whose highest limb is first, by a fraction. The result must fit. */
static inline void scale_limbs(uint32_t limbs[LIMBS], uint64_t numerator, uint64_t denominator) {
  uint64_t carry = 0;
  for (int i = LIMBS - 1; i >= 0; i--) {
    carry += limbs[i] * numerator;
    limbs[i] = (uint32_t)carry;
    carry >>= 32;
  }
  for (int i = 0; i < LIMBS; i++) {
    carry = carry << 32 | limbs[i];
    limbs[i] = (uint32_t)(carry / denominator);
    carry %= denominator;
  }
}

void powers_push(lua_State *L) {
  Wide *powers = lua_newuserdatauv(L, (2 * MAX_POWER + 1) * sizeof *powers, 0);
  for (int step = -1; step <= 1; step += 2) {
    uint32_t limbs[LIMBS] = {1U << 31};
    for (int power = 0; abs(power) <= MAX_POWER; power += step) {
      powers[MAX_POWER + power] =
          (Wide){(uint64_t)limbs[0] << 32 | limbs[1], (uint64_t)limbs[2] << 32 | limbs[3]};
      int twos = 1 << abs(binary_exponent(power + step) - binary_exponent(power));
      scale_limbs(limbs, step > 0 ? 10 : twos, step > 0 ? twos : 10);
    }
  }
}
