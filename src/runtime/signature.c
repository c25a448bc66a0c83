/* What a kernel takes and needs, and the API's functions that ask. */
#include <string.h>

#include "ptx/effects.h"
#include "ptx/pointers.h"
#include "runtime/kernels.h"
#include "runtime/report.h"

/* Those of an H100. A kernel that ptxas cannot be asked about is taken to need few registers. */
enum { MAX_THREADS = 1024, REGISTERS = 32, WARP_THREADS = 32 };
enum {
  SM_BLOCKS = 32,
  SM_THREADS = 2048,
  SM_SHARED_BYTES = 228 << 10,
  RESERVED_BYTES = 1024,
  SHARED_UNIT_BYTES = 128
};
/* A struct of unknown size is taken to have no more padding than this in one place. */
enum { STRUCT_BYTES = 256 };
enum { MAX_ARGUMENT_LETTERS = 100 };

static bool ends_with(Span *text, const char *suffix) {
  const size_t len = strlen(suffix);
  if (text->len < len || memcmp(text->text + text->len - len, suffix, len) != 0) return false;
  text->len -= len;
  return true;
}

static void unqualify(Span *type) {
  while (ends_with(type, " const") || ends_with(type, " volatile") || ends_with(type, " restrict"))
    continue;
}

static void study_type(Kernel *kernel, int param, Span type) {
  static const char *const NUMBERS[] = {"char",   "short", "int",    "long",         "float",
                                        "double", "bool",  "__half", "__nv_bfloat16"};
  unqualify(&type);
  kernel->is_pointer[param] =
      ends_with(&type, "*") && kernels_param(kernel, param)->bytes == sizeof(uint64_t);
  unqualify(&type);
  for (size_t i = 0; i < COUNT_OF(NUMBERS); i++) {
    Span rest = type;
    if (ends_with(&rest, NUMBERS[i]) && (!rest.len || ends_with(&rest, " ")))
      kernel->arrays[param].is_record = false;
  }
}

/* With -rdc, a static kernel's symbol starts "__nv_static_N_", and then has N more letters and a '_'. */
static const char *plain_symbol(const char *symbol) {
  static const char PREFIX[] = "__nv_static_";
  char *rest;
  if (!span_starts(span_of(symbol), PREFIX)) return symbol;
  const size_t len = strtoul(symbol + strlen(PREFIX), &rest, 10) + 2;
  return len < strlen(rest) ? rest + len : symbol;
}

/* A C++ symbol ends with the types of the parameters. They are counted off from the last. */
static void study_symbol(Kernel *kernel) {
  char *name = ptx_demangle(plain_symbol(kernel->symbol)), *at = name + strlen(name) - 1, *end = at;
  int param = kernel->source->header.param_count;
  for (int depth = 0; *end != '\0' && at > name && (depth || *at == ')'); at--) {
    depth += (*at == ')' || *at == '>') - (*at == '(' || *at == '<');
    if (depth > 1 || (depth && *at != ',')) continue;
    if (--param >= 0) study_type(kernel, param, (Span){at + 1, (size_t)(end - at - 1)});
    end = at;
    if (!depth) *at = '\0';
  }
  if (param > 0 || param < -1)
    ptx_pointer_params(kernel->module->ptx, kernel->source, kernel->is_pointer);
  static const char *const PREFIXES[] = {"void ", "(anonymous namespace)::"};
  for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
    if (span_starts(span_of(name), PREFIXES[i]))
      memmove(name, name + strlen(PREFIXES[i]), strlen(name) - strlen(PREFIXES[i]) + 1);
  /* A library's template arguments can fill a screen. */
  char *open = strchr(name, '<');
  if (open && strlen(open) > MAX_ARGUMENT_LETTERS) memcpy(open, "<...>", sizeof "<...>");
  kernel->name = name;
}

static void study_code(Kernel *kernel, const PtxReach *reach) {
  const PtxModule *ptx = kernel->module->ptx;
  for (size_t id = 0; id < ptx->functions.count; id++) {
    if (!reach->functions[id]) continue;
    VEC_EACH (instr, ptx->functions.items[id].instrs) {
      const bool is_volatile = ptx_has(instr, M_volatile) && instr->spaces[0] != SPACE_SHARED;
      kernel->computes_floats |=
          ptx_does(instr, DOES_COMPUTE | DOES_MATRIX) && ptx_is_float(instr->types[0]);
      kernel->polls |= (is_volatile || ptx_has(instr, M_sys)) && instr->op == OP_LD;
      kernel->signals_host |= ptx_has(instr, M_sys) || (is_volatile && instr->op == OP_ST);
    }
  }
  kernel->static_shared_bytes = ptx_static_shared_bytes(ptx, reach);
}

/* lua/cush/program/steps.lua notes them after the PTX, with a letter for each parameter. */
static void study_restrictions(Kernel *kernel) {
  char *heading = text_printf("\n// restrict %s ", kernel->symbol);
  const char *note = strstr(kernel->module->ptx->text.text, heading);
  const char *letters = note ? note + strlen(heading) : "";
  if (strspn(letters, "r-") == (size_t)kernel->source->header.param_count)
    for (int i = 0; i < kernel->source->header.param_count; i++)
      kernel->arrays[i].is_restrict = letters[i] == 'r';
  free(heading);
}

void kernels_study(Kernel *kernel) {
  const size_t count = (size_t)kernel->source->header.param_count;
  kernel->is_pointer = mem_alloc(count, sizeof(bool));
  kernel->is_read = mem_alloc(count, sizeof(bool));
  kernel->arrays = mem_alloc(count, sizeof *kernel->arrays);
  for (size_t i = 0; i < count; i++)
    kernel->arrays[i] = (ArrayArgument){
        {.name = text_printf("#%zu", i + 1), .element_bytes = STRUCT_BYTES, .space = SPACE_GLOBAL},
        .is_record = true};
  memcpy(kernel->cluster, kernel->source->cluster, sizeof kernel->cluster);
  study_symbol(kernel);
  study_restrictions(kernel);
  PtxEffect *effects = mem_alloc(count, sizeof *effects);
  kernel->reads_anywhere =
      ptx_effects(kernel->module->ptx, kernel->function, kernel->is_pointer, effects).reads;
  for (size_t i = 0; i < count; i++) kernel->is_read[i] = effects[i].reads;
  free(effects);
  PtxReach reach = ptx_reach(kernel->module->ptx, kernel->function);
  study_code(kernel, &reach);
  kernel->prints = reach.prints, kernel->allocates = reach.allocates,
  kernel->local_bytes = reach.local_bytes;
  ptx_reach_free(&reach);
  kernel->max_dynamic_bytes =
      DEFAULT_SHARED_BYTES - MIN(kernel->static_shared_bytes, DEFAULT_SHARED_BYTES);
}

/* Files that were compiled with -rdc get their registers only as they are linked. */
void kernels_ask_assembler(Kernel *kernel, unsigned threads) {
  const PtxModule *ptx = kernel->module->ptx;
  if (kernel->has_needs || (threads && threads <= kernel->trusted_threads) ||
      kernel->module->is_relocatable)
    return;
  kernel->trusted_threads = threads;
  if (threads && !needs_are_in_doubt(ptx, kernel->function, threads, NULL)) return;
  Text message = {0}, log = {0};
  Diag diag;
  record_bytes(&message, "ptx", ptx->text);
  record_string(&message, "symbol", kernel->symbol);
  text_format(&message, "recipe=%s,", kernel->recipe);
  report_inquire("assemble", &message, &log);
  if (!needs_read(text_span(&log).text, ptx, kernel->function, NULL, &kernel->needs, &diag))
    kernel->refusal = text_printf("%s", diag.message);
  kernel->has_needs = true;
  free(log.data);
}

unsigned kernels_max_threads(const Kernel *kernel) {
  const unsigned most = MIN(needs_resident_threads(kernel->needs), MAX_THREADS);
  return kernel->source->max_threads ? MIN(kernel->source->max_threads, most) : most;
}

int kernels_occupancy(const Kernel *kernel, size_t threads, size_t dynamic_bytes) {
  if (!threads || threads > kernels_max_threads(kernel) ||
      dynamic_bytes > kernel->max_dynamic_bytes)
    return 0;
  const size_t bytes =
      ROUND_UP(kernel->static_shared_bytes + dynamic_bytes + RESERVED_BYTES, SHARED_UNIT_BYTES);
  const size_t most = MIN(needs_resident_threads(kernel->needs), SM_THREADS);
  return (int)MIN(MIN(SM_BLOCKS, most / ROUND_UP(threads, WARP_THREADS)), SM_SHARED_BYTES / bytes);
}

/* The API */

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func) {
  KERNEL_CALL(func);
  NEED(attr);
  kernels_ask_assembler(kernel, 0);
  *attr = (struct cudaFuncAttributes){
      .sharedSizeBytes = kernel->static_shared_bytes,
      .localSizeBytes = kernel->local_bytes,
      .maxThreadsPerBlock = (int)kernels_max_threads(kernel),
      .numRegs = kernel->needs.registers ? kernel->needs.registers : REGISTERS,
      .ptxVersion = (int)strtol(kernel->module->ptx->target.text + strlen("sm_"), NULL, 10),
      .binaryVersion = SIM_ARCH,
      .maxDynamicSharedSizeBytes = (int)kernel->max_dynamic_bytes,
      .preferredShmemCarveout = kernel->carveout,
      .clusterDimMustBeSet = kernel->source->needs_clusters,
      .requiredClusterWidth = (int)kernel->cluster[0],
      .requiredClusterHeight = (int)kernel->cluster[1],
      .requiredClusterDepth = (int)kernel->cluster[2],
      .clusterSchedulingPolicyPreference = kernel->cluster_policy,
      .nonPortableClusterSizeAllowed = kernel->allows_large_clusters};
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *func, enum cudaFuncAttribute attr, int value) {
  KERNEL_CALL(func);
  if (attr == cudaFuncAttributePreferredSharedMemoryCarveout) {
    if (value < -1 || value > 100)
      return calls_fail(cudaErrorInvalidValue, "a carveout is a percentage, or -1; got %d", value);
    kernel->carveout = value;
  } else if (attr == cudaFuncAttributeMaxDynamicSharedMemorySize) {
    if (value < 0 || kernel->static_shared_bytes + (size_t)value > SIM_MAX_SHARED_BYTES)
      return calls_fail(cudaErrorInvalidValue,
                        "a block has at most %d bytes of shared memory; it asks for %d, beside the "
                        "%zu that the kernel declares",
                        SIM_MAX_SHARED_BYTES, value, kernel->static_shared_bytes);
    kernel->max_dynamic_bytes = (size_t)value;
  } else if (attr >= cudaFuncAttributeRequiredClusterWidth &&
             attr <= cudaFuncAttributeRequiredClusterDepth) {
    if (kernel->source->cluster[0] || value < 0)
      return calls_fail(cudaErrorInvalidValue, value < 0
                                                   ? "a cluster's size cannot be negative"
                                                   : "the kernel's __cluster_dims__ are fixed");
    kernel->cluster[attr - cudaFuncAttributeRequiredClusterWidth] = (unsigned)value;
  } else if (attr == cudaFuncAttributeNonPortableClusterSizeAllowed) {
    kernel->allows_large_clusters = value;
  } else if (attr == cudaFuncAttributeClusterSchedulingPolicyPreference) {
    kernel->cluster_policy = value;
  } else {
    return calls_fail(cudaErrorInvalidValue, "attribute %d cannot be set", attr);
  }
  return cudaSuccess;
}

cudaError_t cudaFuncSetCacheConfig(const void *func,
                                   __attribute__((unused)) enum cudaFuncCache cacheConfig) {
  KERNEL_CALL(func);
  return cudaSuccess;
}

cudaError_t cudaFuncSetSharedMemConfig(const void *func,
                                       __attribute__((unused)) enum cudaSharedMemConfig config) {
  KERNEL_CALL(func);
  return cudaSuccess;
}

cudaError_t cudaFuncGetName(const char **name, const void *func) {
  KERNEL_CALL(func);
  NEED(name);
  *name = kernel->symbol;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int *numBlocks, const void *func, int blockSize, size_t dynamicSMemSize,
    __attribute__((unused)) unsigned flags) {
  KERNEL_CALL(func);
  NEED(numBlocks);
  if (blockSize < 1)
    return calls_fail(cudaErrorInvalidValue, "a block has at least 1 thread; got %d", blockSize);
  kernels_ask_assembler(kernel, 0);
  *numBlocks = kernels_occupancy(kernel, (size_t)blockSize, dynamicSMemSize);
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, const void *func,
                                                          int blockSize, size_t dynamicSMemSize) {
  API_CALL;
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(numBlocks, func, blockSize,
                                                                dynamicSMemSize, 0);
}

cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t *dynamicSmemSize, const void *func,
                                                      int numBlocks, int blockSize) {
  KERNEL_CALL(func);
  NEED(dynamicSmemSize);
  if (numBlocks < 1 || blockSize < 1 || kernels_occupancy(kernel, (size_t)blockSize, 0) < numBlocks)
    return calls_fail(cudaErrorInvalidValue, "a multiprocessor cannot hold %d blocks of %d threads",
                      numBlocks, blockSize);
  const size_t each = (size_t)(SM_SHARED_BYTES / numBlocks / SHARED_UNIT_BYTES) * SHARED_UNIT_BYTES;
  *dynamicSmemSize =
      MIN(each - RESERVED_BYTES - kernel->static_shared_bytes, kernel->max_dynamic_bytes);
  return cudaSuccess;
}
