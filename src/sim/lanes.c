#include "sim/lanes.h"

extern const LaneSet lanes_portable, lanes_avx2;

void stage_stop(const Stage *stage, uint8_t *const *banks) { (void)stage, (void)banks; }

void stage_run(Stage stage, uint8_t *const *banks) {
  const Stage chain[] = {stage, {.kernel = stage_stop}};
  if (stage.rounding) float_mode_set(float_mode_for(stage.rounding));
  stage.kernel(chain, banks);
  if (stage.rounding) float_mode_set(float_mode_for(ROUND_NEAREST));
}

const LaneSet *lanes_best(void) {
#ifdef __x86_64__
  if (!getenv("CUSH_SCALAR") && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2"))
    return &lanes_avx2;
#endif
  return &lanes_portable;
}
