#include "sim/slot.h"

void lanes_fill(void *lanes, unsigned bits, uint64_t value) {
  if (bits == 1)
    *(uint32_t *)lanes = -(uint32_t)(value & 1);
  else if (bits > 32)
    for (int lane = 0; lane < WARP_LANES; lane++) ((uint64_t *)lanes)[lane] = value;
  else
    for (int lane = 0; lane < WARP_LANES; lane++)
      ((uint32_t *)lanes)[lane] = (uint32_t)low_bits(value, bits);
}

Slot literals_add(Literals *literals, uint64_t value, unsigned bits) {
  value = low_bits(value, bits);
  const Span shape = span_of(bits == 1 ? "predicate" : bits > 32 ? "wide" : "narrow");
  int offset = map_get(&literals->known, shape, value);
  if (offset < 0) {
    Lanes lanes = {0};
    lanes_fill(&lanes, bits, value);
    map_set(&literals->known, shape, value, offset = (int)literals->bank.len);
    text_add(&literals->bank, &lanes, bits > 32 ? MAX_SLOT_BYTES : UNIT_BYTES);
  }
  return (Slot){(uint32_t)offset, BANK_LITERAL, (uint8_t)MIN(bits, 64), false};
}
