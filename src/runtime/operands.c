#include "runtime/operands.h"

#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "runtime/gpu.h"

static bool dtype_of(cudaDataType type, Dtype *out) {
  static const struct {
    cudaDataType type;
    Dtype dtype;
  } TYPES[] = {{CUDA_R_32F, DTYPE_F32}, {CUDA_C_32F, DTYPE_F32}, {CUDA_R_64F, DTYPE_F64},
               {CUDA_C_64F, DTYPE_F64}, {CUDA_R_16F, DTYPE_F16}, {CUDA_R_16BF, DTYPE_BF16},
               {CUDA_R_8I, DTYPE_I8},   {CUDA_R_32I, DTYPE_I32}};
  for (size_t i = 0; i < COUNT_OF(TYPES); i++)
    if (TYPES[i].type == type) return *out = TYPES[i].dtype, true;
  return false;
}

size_t operands_element_bytes(cudaDataType type) {
  Dtype dtype;
  return dtype_of(type, &dtype) ? dtype_bytes(dtype) << operands_is_complex(type) : 0;
}

static void decode(cudaDataType type, const uint8_t *from, size_t count, double *to) {
  Dtype dtype = DTYPE_F32;
  dtype_of(type, &dtype);
  for (size_t i = 0; i < count; i++) {
    const uint8_t *at = from + i * dtype_bytes(dtype);
    to[i] = dtype == DTYPE_F32      ? *(const float *)at
            : dtype_is_float(dtype) ? dtype_load_float(dtype, at)
                                    : (double)dtype_load_integer(dtype, at);
  }
}

static void encode(cudaDataType type, const double *from, size_t count, uint8_t *to) {
  Dtype dtype = DTYPE_F32;
  dtype_of(type, &dtype);
  for (size_t i = 0; i < count; i++) {
    uint8_t *at = to + i * dtype_bytes(dtype);
    if (dtype == DTYPE_F32)
      *(float *)at = (float)from[i];
    else if (dtype == DTYPE_I32)
      *(uint32_t *)at = (uint32_t)llrint(from[i]);
    else if (!dtype_store_float(dtype, from[i], at))
      dtype_store_float(dtype, copysign(INFINITY, from[i]), at);
  }
}

/* How many numbers a column has. */
static size_t column_values(const Operand *operand) {
  return (size_t)operand->rows << operands_is_complex(operand->type);
}

void operands_take_from_host(Operand *operand) {
  operand->is_on_host = true;
  if (operand->is_read)
    decode(operand->type, (const uint8_t *)operand->address, column_values(operand),
           operand->values);
}

static void report(const char *kind, const char *name, uint64_t address, size_t bytes, UseKind use,
                   Call call) {
  const Allocation *allocation = allocations_near(address);
  Text message = report_begin(kind, "error", "operand");
  record_string(&message, "operand", name);
  record_string(&message, "action", use == USE_WRITE ? "write" : "read");
  record_integer(&message, "access_bytes", (int64_t)bytes);
  if (allocation) allocations_describe(&message, allocation);
  record_integer(&message, "offset_bytes",
                 (int64_t)(address - (allocation ? allocation->address : 0)));
  report_send(&message, REPORT_FINDING, call, span_hash(span_of(name)) ^ (uint64_t)*kind);
}

bool operands_fit(const char *name, uint64_t address, size_t bytes, UseKind kind, Call call) {
  const Allocation *allocation = allocations_near(address);
  if (allocation ? allocations_holds(allocation, address, bytes) : gpu_has_unknown_memory())
    return true;
  report("out-of-bounds", name, address, bytes, kind, call);
  return false;
}

/* `count` pieces of `bytes`, with `step_bytes` from each to the next. */
static uint8_t *open_pieces(const char *name, uint64_t address, size_t bytes, size_t count,
                            size_t step_bytes, UseKind kind, Call call, const Turn *turn) {
  Allocation *allocation = allocations_near(address);
  if (!operands_fit(name, address, (count - 1) * step_bytes + bytes, kind, call)) return NULL;
  const size_t offset = address - allocation->address;
  Ranges *ranges = ranges_new();
  for (size_t i = 0; i < count; i++)
    ranges_add(ranges, offset + i * step_bytes, offset + i * step_bytes + bytes);
  hazards_note(allocation, ranges, kind, turn, &(Agent){.call = call});
  allocations_use(allocation, kind == USE_READ, kind == USE_WRITE);
  allocations_find_blanks();
  VEC_EACH (range, ranges->list) {
    size_t at = range->start;
    if (kind != USE_READ || !report_settings()->checks_fully ||
        !sim_find_stretch(allocation->region, false, &at, range->end))
      continue;
    report("uninitialized", name, allocation->address + at, 1, kind, call);
    break;
  }
  ranges_release(ranges);
  return allocation->region->data + offset;
}

uint8_t *operands_open(const char *name, uint64_t address, size_t bytes, UseKind kind, Call call,
                       const Turn *turn) {
  return open_pieces(name, address, bytes, 1, 0, kind, call, turn);
}

void operands_close_written(uint64_t address, size_t bytes) {
  const Allocation *allocation = allocations_near(address);
  sim_mark_written(allocation->region, address - allocation->address, bytes);
}

static uint8_t *data_at(uint64_t address) {
  const Allocation *allocation = allocations_near(address);
  return allocation->region->data + (address - allocation->address);
}

static uint64_t address_of(const Operand *operand, int64_t nth) {
  if (operand->is_table) return ((const uint64_t *)data_at(operand->address))[nth];
  return operand->address +
         (uint64_t)(nth * operand->stride) * operands_element_bytes(operand->type);
}

/* With a negative step, the first column is the last in memory. */
static size_t column_offset(const Operand *operand, int64_t column) {
  const int64_t from_start = operand->step < 0 ? operand->columns - 1 - column : column;
  return (size_t)(from_start * llabs(operand->step)) * operands_element_bytes(operand->type);
}

bool operands_all_fit(const Operand *operand, int64_t batch, Call call) {
  const size_t element_bytes = operands_element_bytes(operand->type);
  if (operand->is_on_host || !operand->rows || !operand->columns || batch < 1 || !element_bytes)
    return true;
  if (operand->is_table)
    return operands_fit(operand->name, operand->address, (size_t)batch * sizeof(uint64_t), USE_READ,
                        call);
  const size_t bytes =
      (size_t)((operand->columns - 1) * llabs(operand->step) + operand->rows) * element_bytes;
  const UseKind kind = operand->is_read && !operand->is_scaled ? USE_READ : USE_WRITE;
  const Allocation *first = allocations_near(operand->address);
  int64_t nth = batch - 1;
  /* The first that does not fit is the one to name. */
  if (!first || !allocations_holds(first, address_of(operand, nth), bytes) ||
      !allocations_holds(first, operand->address, bytes))
    for (nth = 0; first && allocations_holds(first, address_of(operand, nth), bytes);) nth++;
  return operands_fit(operand->name, address_of(operand, nth), bytes, kind, call);
}

double *operands_load(const Operand *operand, int64_t nth, Call call, const Turn *turn) {
  const size_t count = column_values(operand), columns = (size_t)operand->columns,
               element_bytes = operands_element_bytes(operand->type);
  if (operand->is_on_host || !count || !columns)
    return memcpy(mem_alloc(MAX_HOST_VALUES, sizeof(double)), operand->values,
                  sizeof operand->values);
  if (operand->is_table &&
      !operands_open(operand->name, operand->address, (size_t)(nth + 1) * sizeof(uint64_t),
                     USE_READ, call, turn))
    return NULL;
  const uint8_t *data = NULL;
  for (UseKind kind = !operand->is_read; kind <= operand->is_written; kind++) {
    data =
        open_pieces(operand->name, address_of(operand, nth), (size_t)operand->rows * element_bytes,
                    columns, (size_t)llabs(operand->step) * element_bytes, kind, call, turn);
    if (!data) return NULL;
  }
  double *values = mem_alloc(count * columns, sizeof *values);
  for (int64_t column = 0; operand->is_read && column < operand->columns; column++)
    decode(operand->type, data + column_offset(operand, column), count,
           values + (size_t)column * count);
  return values;
}

void operands_store(const Operand *operand, int64_t nth, const double *values) {
  const size_t count = column_values(operand),
               bytes = (size_t)operand->rows * operands_element_bytes(operand->type);
  if (operand->is_on_host)
    return encode(operand->type, values, count, (uint8_t *)operand->address),
           allocations_note_result();
  if (!count || !operand->columns) return;
  const uint64_t address = address_of(operand, nth);
  const bool is_dense = llabs(operand->step) == operand->rows;
  uint8_t *data = data_at(address);
  for (int64_t column = 0; column < operand->columns; column++) {
    encode(operand->type, values + (size_t)column * count, count,
           data + column_offset(operand, column));
    if (!is_dense) operands_close_written(address + column_offset(operand, column), bytes);
  }
  if (is_dense) operands_close_written(address, bytes * (size_t)operand->columns);
}
