/* What a launch's shape and arguments put before a kernel: its parameters, its special registers and
 * its list of arrays. */
#include "sim/state.h"

static uint32_t special_value(const SimRun *run, PtxSpecial id, uint32_t thread) {
  const LaunchShape *shape = &run->request.shape;
  const uint32_t bit = 1u << thread % WARP_LANES;
  const uint64_t workspace = run->watched.workspace ? run->watched.workspace->address : 0;
  if (id >= SR_NTID_X && id <= SR_NTID_Z) return shape->block[id - SR_NTID_X];
  if (id >= SR_NCTAID_X && id <= SR_NCTAID_Z) return shape->grid[id - SR_NCTAID_X];
  if (id >= SR_NCLUSTERID_X && id <= SR_NCLUSTERID_Z)
    return shape->grid[id - SR_NCLUSTERID_X] / MAX(shape->cluster[id - SR_NCLUSTERID_X], 1);
  if (id >= SR_CLUSTER_NCTAID_X && id <= SR_CLUSTER_NCTAID_Z)
    return MAX(shape->cluster[id - SR_CLUSTER_NCTAID_X], 1);
  switch (id) {
    case SR_CLUSTER_NCTARANK: return shape->cluster_blocks;
    case SR_IS_EXPLICIT_CLUSTER: return shape->cluster[0] != 0;
    case SR_TID_X: return thread % shape->block[0];
    case SR_TID_Y: return thread / shape->block[0] % shape->block[1];
    case SR_TID_Z: return thread / shape->block[0] / shape->block[1];
    case SR_LANEID: return thread % WARP_LANES;
    case SR_WARPID: return thread / WARP_LANES;
    case SR_NWARPID: return 2 * MAX_WARPS;
    case SR_NSMID: return SIM_MULTIPROCESSORS;
    case SR_LANEMASK_EQ: return bit;
    case SR_LANEMASK_LE: return bit | (bit - 1);
    case SR_LANEMASK_LT: return bit - 1;
    case SR_LANEMASK_GE: return -bit;
    case SR_LANEMASK_GT: return -bit ^ bit;
    case SR_DYNAMIC_SMEM_SIZE: return (uint32_t)shape->shared_bytes;
    case SR_TOTAL_SMEM_SIZE: return (uint32_t)(run->watched.shared_bytes - RESERVED_SHARED_BYTES);
    case SR_ENVREG1: return (uint32_t)(workspace >> 32);
    case SR_ENVREG2: return (uint32_t)workspace;
    default: return 1;
  }
}

void setup_complete(const SimKernel *kernel, int bank, uint8_t *const *banks) {
  VEC_EACH (stage, kernel->hoisted[bank]) stage_run(*stage, banks);
}

static void fill_banks(SimRun *run) {
  const SimKernel *kernel = run->kernel;
  const size_t *bytes = kernel->bank_bytes;
  const uint32_t warps = (shape_threads(&run->request.shape) + WARP_LANES - 1) / WARP_LANES;
  run->launch_bank = mem_aligned(bytes[BANK_LAUNCH] + warps * bytes[BANK_WARP] + bytes[BANK_STAGE]);
  run->warp_banks = run->launch_bank + bytes[BANK_LAUNCH];
  uint8_t *banks[BANK_COUNT] = {[BANK_STAGE] = run->warp_banks + warps * bytes[BANK_WARP],
                                [BANK_LITERAL] = kernel->literals,
                                [BANK_LAUNCH] = run->launch_bank};
  VEC_EACH (param, kernel->param_slots) {
    const unsigned bits = ptx_bits(param->type);
    uint64_t value = 0;
    memcpy(&value, (const uint8_t *)run->request.params + param->offset_bytes, bits / 8);
    lanes_fill(run->launch_bank + param->slot.offset_bytes, param->slot.bits,
               ptx_is_signed(param->type) ? (uint64_t)sign_extend(value, bits) : value);
  }
  EACH_SPECIAL (id, kernel->specials[BANK_LAUNCH])
    lanes_fill(run->launch_bank + kernel->special_offsets[id], 32, special_value(run, id, 0));
  setup_complete(kernel, BANK_LAUNCH, banks);
  for (uint32_t warp = 0; warp < warps; warp++) {
    banks[BANK_WARP] = run->warp_banks + warp * bytes[BANK_WARP];
    EACH_SPECIAL (id, kernel->specials[BANK_WARP])
      for (uint32_t lane = 0; lane < WARP_LANES; lane++)
        lanes_set(banks[BANK_WARP] + kernel->special_offsets[id], 32, lane,
                  special_value(run, id, warp * WARP_LANES + lane));
    setup_complete(kernel, BANK_WARP, banks);
  }
}

static bool list_param(SimRun *run, int i, Diag *diag) {
  const PtxModule *ptx = run->module->ptx;
  const PtxVariable *param = &ptx->variables.items[run->kernel->source->header.first_param + i];
  const ArrayArgument *given = run->request.arrays ? &run->request.arrays[i] : NULL;
  SimArray *array = &run->arrays[i];
  if (given)
    array->address = given->address;
  else
    memcpy(&array->address, (const uint8_t *)run->request.params + param->offset_bytes,
           MIN(param->bytes, sizeof array->address));
  if (!uses_list(run, array->address, &array->use, diag)) return false;
  const RegionUse *use = array->use;
  if (!given && use) *array = use->whole;
  if (given) array->label = given->label, array->is_record = given->is_record;
  array->index = i;
  /* Whatever the caller says, an array ends with its region. */
  array->start_bytes = use ? array->address - use->whole.address : 0;
  const bool is_inside = use && array->start_bytes <= use->bytes;
  array->label.bytes = is_inside ? MIN(array->label.bytes, use->bytes - array->start_bytes) : 0;
  if (!is_inside) array->start_bytes = 0;
  return true;
}

/* Parameters may share a region, and then a store through one reaches the others. */
static bool may_be_stored(const SimRun *run, const RegionUse *use) {
  const SimKernel *kernel = run->kernel;
  for (size_t i = 0; i < kernel->arrays.count; i++)
    if (kernel->is_stored.items[i] && run->arrays[i].use == use) return true;
  return kernel->stores_anywhere && !use->is_constant;
}

static bool list_arrays(SimRun *run, Diag *diag) {
  const SimKernel *kernel = run->kernel;
  const size_t count = kernel->arrays.count;
  const size_t ranks = run->watched.has_peers ? run->request.shape.cluster_blocks : 1;
  const bool *is_indirect = run->request.is_indirect;
  SimArray *arrays = run->arrays = memcpy(mem_resize(NULL, ranks * count, sizeof *arrays),
                                          kernel->arrays.items, count * sizeof *arrays);
  for (int i = 0; i < kernel->source->header.param_count; i++)
    if ((kernel->is_pointer[i] || (is_indirect && is_indirect[i])) && !list_param(run, i, diag))
      return false;
  for (int i = kernel->param_block + 1; i < kernel->first_shared; i++)
    if (!uses_list(run, arrays[i].address, &arrays[i].use, diag)) return false;
  run->params = (RegionUse){.data = run->request.params, .is_constant = true};
  arrays[kernel->param_block].use = &run->params;
  if (kernel->dynamic_shared >= 0) {
    arrays[kernel->dynamic_shared].label.bytes = run->request.shape.shared_bytes;
    arrays[kernel->dynamic_shared].label.is_dynamic = true;
  }
  /* A whole allocation goes by the name of the first parameter or variable that covers it. */
  for (SimArray *array = arrays + count; array-- > arrays;) {
    RegionUse *use = array->use;
    if (!use) continue;
    array->label.region = use->whole.address;
    array->is_read_only = use->whole.is_read_only = !may_be_stored(run, use);
    if (array->label.bytes == use->bytes && !array->start_bytes) use->whole = *array;
  }
  for (size_t i = count; i < ranks * count; i++) {
    arrays[i] = arrays[i - count];
    if (arrays[i].label.space == SPACE_SHARED)
      arrays[i].rank++, arrays[i].address += 1 << RANK_SHIFT;
  }
  run->watched.arrays = arrays;
  run->watched.array_count = count;
  return true;
}

bool setup_run(SimRun *run, Diag *diag) {
  enum { WORKSPACE_BYTES = 64 };
  if (run->kernel->syncs_grid && !run->options.is_uncooperative) {
    if (!(run->watched.workspace = sim_allocate(run->memory, WORKSPACE_BYTES, diag))) return false;
    sim_mark_written(run->watched.workspace, 0, WORKSPACE_BYTES);
  }
  if (!list_arrays(run, diag)) return false;
  const FloatMode callers_mode = float_mode_enter();
  fill_banks(run);
  float_mode_set(callers_mode);
  return true;
}

void setup_release(SimRun *run) {
  if (run->watched.workspace) sim_free(run->memory, run->watched.workspace);
  free(run->arrays);
  free(run->launch_bank);
}
