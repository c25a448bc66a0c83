#include "runtime/copies.h"

#include <assert.h>
#include <string.h>

#include "runtime/arrays.h"
#include "runtime/gpu.h"
#include "runtime/marks.h"
#include "runtime/report.h"

/* Of what a copy leaves out, no more than this is watched, and only if it brought that share. */
enum { MAX_SHORTFALL_BYTES = 64 << 10, MAX_SHORTFALL_RATIO = 64 };

typedef struct {
  Work work;
  Layout to, from;
  struct cudaExtent size;
  uint32_t value; /* of a fill */
  unsigned value_bytes;
} Copy;

/* From the first byte to the last. */
static size_t span_of_rows(Layout layout, struct cudaExtent size) {
  const unsigned __int128 bytes = (unsigned __int128)(size.depth - 1) * layout.slice_bytes +
                                  (unsigned __int128)(size.height - 1) * layout.pitch_bytes +
                                  size.width;
  return (size_t)MIN(bytes, SIZE_MAX);
}

static size_t row_start(Layout layout, struct cudaExtent size, size_t row) {
  return row / size.height * layout.slice_bytes + row % size.height * layout.pitch_bytes;
}

/* Checks */

size_t copies_check_host(const void *start, size_t bytes, const char *action, Call call) {
  const size_t extent = marks_extent(start, bytes, true);
  if (extent == bytes) return bytes;
  Text message = report_begin("out-of-bounds", "error", "copy");
  record_string(&message, "action", action);
  record_integer(&message, "access_bytes", (int64_t)bytes);
  marks_describe(&message, start, start);
  report_send(&message, REPORT_FINDING, call, (uint64_t)*action);
  return extent;
}

static Text describe_overrun(const Allocation *allocation, uint64_t address, size_t bytes,
                             const char *action) {
  Text message = report_begin("out-of-bounds", "error", "copy");
  allocations_describe(&message, allocation);
  record_string(&message, "action", action);
  record_integer(&message, "offset_bytes", (int64_t)(address - allocation->address));
  record_integer(&message, "access_bytes", (int64_t)bytes);
  return message;
}

static cudaError_t check_side(Layout layout, struct cudaExtent size, bool is_target,
                              bool needs_device) {
  const char *role = is_target ? "destination" : "source";
  const Allocation *allocation = allocations_near(layout.address);
  if (!layout.address) return calls_fail(cudaErrorInvalidValue, "the %s is a null pointer", role);
  if (!allocation && gpu_has_unknown_memory()) return cudaSuccess;
  if (!allocation && (needs_device || allocations_is_cudas(layout.address)))
    return calls_fail(cudaErrorInvalidValue, "the %s is not device memory", role);
  if (!allocation || allocations_holds(allocation, layout.address, span_of_rows(layout, size)))
    return cudaSuccess;
  Text message = describe_overrun(allocation, layout.address, span_of_rows(layout, size),
                                  is_target ? "write" : "read");
  return calls_fail_with(cudaErrorInvalidValue, &message);
}

static cudaError_t check_direction(Layout to, Layout from, enum cudaMemcpyKind kind) {
  static const char *const KINDS[] = {"HostToHost", "HostToDevice", "DeviceToHost",
                                      "DeviceToDevice"};
  const bool to_device = allocations_near(to.address), from_device = allocations_near(from.address);
  if (kind > cudaMemcpyDefault)
    return calls_fail(cudaErrorInvalidMemcpyDirection, "%d is no direction", kind);
  const bool is_wrong =
      kind && kind != cudaMemcpyDefault && ((kind & 1 && !to_device) || (kind & 2 && !from_device));
  if (!is_wrong || !to.address || !from.address || gpu_has_unknown_memory()) return cudaSuccess;
  if (!to_device && !from_device)
    return calls_fail(cudaErrorInvalidValue,
                      "it says cudaMemcpy%s, but neither pointer is to device memory", KINDS[kind]);
  return calls_fail(
      cudaErrorInvalidValue,
      "it says cudaMemcpy%s, but the destination is on the %s and the source on the %s",
      KINDS[kind], to_device ? "device" : "host", from_device ? "device" : "host");
}

/* Running */

/* One end of a copy that is under way. */
typedef struct {
  Allocation *allocation; /* NULL for the host's own memory */
  SimRegion *region;      /* NULL unless the engine knows what was written there */
  uint8_t *data;
  size_t offset_bytes, valid_bytes;
} End;

/* A graph's memory may have been freed since it was checked. */
static End open_end(const Copy *copy, Layout layout, UseKind kind, const Turn *turn) {
  const size_t bytes = span_of_rows(layout, copy->size);
  const char *action = kind == USE_WRITE ? "write" : "read";
  Allocation *allocation = allocations_near(layout.address);
  if (!allocation)
    return (End){
        .data = (uint8_t *)layout.address,
        .valid_bytes = copies_check_host((void *)layout.address, bytes, action, copy->work.call)};
  if (!allocations_holds(allocation, layout.address, bytes)) {
    Text message = describe_overrun(allocation, layout.address, bytes, action);
    report_send(&message, REPORT_FINDING, copy->work.call, kind);
    return (End){0};
  }
  const size_t offset = layout.address - allocation->address;
  Ranges *ranges = ranges_new();
  for (size_t row = 0; row < copy->size.height * copy->size.depth; row++) {
    const size_t start = offset + row_start(layout, copy->size, row);
    ranges_add(ranges, start, start + copy->size.width);
  }
  hazards_note(allocation, ranges, kind, turn, &(Agent){.call = copy->work.call});
  ranges_release(ranges);
  SimRegion *region = allocation->region;
  return (End){allocation, allocation->kind == MEMORY_DEVICE ? region : NULL, region->data + offset,
               offset, bytes};
}

static End moved(End end, size_t bytes) {
  return (End){end.allocation, end.region, end.data + bytes, end.offset_bytes + bytes,
               end.valid_bytes - MIN(bytes, end.valid_bytes)};
}

static bool is_written(End end, size_t bytes) {
  return !sim_find_stretch(end.region, false, &end.offset_bytes, end.offset_bytes + bytes);
}

/* Returns whether it changed the device's memory. Whether bytes were written goes along with them. */
static bool copy_row(End to, End from, size_t bytes, Call call) {
  const bool follows = report_settings()->checks_fully;
  if (to.region && is_written(to, bytes) && (!from.region || is_written(from, bytes)) &&
      !memcmp(to.data, from.data, bytes))
    return false;
  Diag diag;
  if (to.region && from.region) {
    if (!sim_copy(to.region, to.offset_bytes, from.region, from.offset_bytes, bytes, &diag))
      calls_refuse("%s", diag.message);
    return true;
  }
  memmove(to.data, from.data, bytes);
  if (to.region) sim_mark_written(to.region, to.offset_bytes, bytes);
  for (size_t at = 0, len; follows && to.region && (len = marks_find_blank(from.data, &at, bytes));
       at += len) {
    sim_mark_unwritten(to.region, to.offset_bytes + at, len);
    to.allocation->blank_upload = call;
  }
  for (size_t at = from.offset_bytes, len;
       follows && from.region &&
       (len = sim_find_stretch(from.region, false, &at, from.offset_bytes + bytes));
       at += len)
    host_expect_blank(
        (Download){to.data + (at - from.offset_bytes), len, from.allocation, at, false, call});
  return true;
}

/* A copy from the start of an allocation into an array of the same size may have been meant for all. */
static void note_download(const Copy *copy, End to, End from) {
  Allocation *allocation = from.allocation;
  assert(allocation);
  const size_t bytes = copy->size.width, all = allocation->bytes;
  allocations_note_result();
  allocation->short_download = (Call){0};
  const bool is_first =
      allocation->downloader == NULL || allocation->downloader == copy->work.call.stack;
  allocation->downloader =
      is_first && !from.offset_bytes ? copy->work.call.stack : calls_stack_of(NULL, 0);
  if (from.offset_bytes || copy->size.height > 1 || bytes == all ||
      !report_settings()->checks_fully || all / MAX_SHORTFALL_RATIO > bytes ||
      marks_extent(to.data, all + 1, true) != all)
    return;
  size_t at = 0;
  const size_t len = marks_find_blank(to.data + bytes, &at, MIN(all - bytes, MAX_SHORTFALL_BYTES));
  if (len && at < sizeof(uint32_t))
    host_expect_blank(
        (Download){to.data + bytes + at, len, allocation, bytes + at, true, copy->work.call});
  else if (is_first && bytes > sizeof(double) &&
           (all == bytes * sizeof(float) || all == bytes * sizeof(double)))
    allocation->short_download = copy->work.call, allocation->short_bytes = bytes;
}

static void run_copy(const Work *work, const Turn *turn) {
  const Copy *copy = (const Copy *)work;
  const End from = open_end(copy, copy->from, USE_READ, turn),
            to = open_end(copy, copy->to, USE_WRITE, turn);
  bool changes = false;
  for (size_t row = 0; row < copy->size.height * copy->size.depth; row++) {
    const End target = moved(to, row_start(copy->to, copy->size, row)),
              source = moved(from, row_start(copy->from, copy->size, row));
    const size_t bytes = MIN(copy->size.width, MIN(target.valid_bytes, source.valid_bytes));
    if (bytes) changes |= copy_row(target, source, bytes, work->call);
    /* What could not be read is reported already, and should not be again as unwritten. */
    if (target.region && bytes < copy->size.width)
      sim_mark_written(target.region, target.offset_bytes, copy->size.width), changes = true;
  }
  if (from.allocation) allocations_use(from.allocation, true, false);
  if (to.allocation) allocations_use(to.allocation, false, changes);
  if (from.region && !to.region) note_download(copy, to, from);
}

static bool fill_row(End to, const Copy *fill) {
  const size_t bytes = fill->size.width, unit = fill->value_bytes;
  if (to.region && is_written(to, bytes) && !memcmp(to.data, &fill->value, unit) &&
      !memcmp(to.data, to.data + unit, bytes - unit))
    return false;
  if (unit == 1 && to.region)
    return sim_fill(to.region, to.offset_bytes, (uint8_t)fill->value, bytes), true;
  if (unit == 1) memset(to.data, (int)fill->value, bytes);
  for (size_t at = 0; unit > 1 && at < bytes; at += unit) memcpy(to.data + at, &fill->value, unit);
  if (to.region) sim_mark_written(to.region, to.offset_bytes, bytes);
  return true;
}

static void run_fill(const Work *work, const Turn *turn) {
  const Copy *fill = (const Copy *)work;
  const End to = open_end(fill, fill->to, USE_WRITE, turn);
  if (!to.allocation) return;
  bool changes = false;
  for (size_t row = 0; row < fill->size.height * fill->size.depth; row++)
    changes |= fill_row(moved(to, row_start(fill->to, fill->size, row)), fill);
  allocations_use(to.allocation, false, changes);
}

/* Making work */

static bool is_empty(struct cudaExtent size) { return !size.width || !size.height || !size.depth; }

static cudaError_t check_pitch(Layout layout, struct cudaExtent size, cudaError_t status) {
  if (size.width <= layout.pitch_bytes) return cudaSuccess;
  return calls_fail(status, "a row has %zu bytes, which is more than the pitch of %zu", size.width,
                    layout.pitch_bytes);
}

cudaError_t copies_new(Layout to, Layout from, struct cudaExtent size, enum cudaMemcpyKind kind,
                       Work **out) {
  *out = NULL;
  if (is_empty(size)) return cudaSuccess;
  const cudaError_t of_pitch = size.height > 1 ? cudaErrorInvalidPitchValue : cudaErrorInvalidValue;
  TRY(check_pitch(to, size, of_pitch));
  TRY(check_pitch(from, size, of_pitch));
  TRY(check_direction(to, from, kind));
  TRY(check_side(to, size, true, false));
  TRY(check_side(from, size, false, false));
  Copy *copy = work_new(sizeof *copy, cudaGraphNodeTypeMemcpy, run_copy);
  *copy = (Copy){copy->work, to, from, .size = size};
  *out = &copy->work;
  return cudaSuccess;
}

/* In an array, x counts texels. */
static cudaError_t locate(const Array *array, struct cudaPitchedPtr memory, struct cudaPos place,
                          struct cudaExtent size, Layout *out) {
  const size_t slice_bytes = memory.pitch * memory.ysize;
  if (array && memory.ptr)
    return calls_fail(cudaErrorInvalidValue, "one end names both an array and a pointer");
  if (array) place.x *= image_texel_bytes(&array->image);
  *out = (Layout){(uintptr_t)memory.ptr + place.z * slice_bytes + place.y * memory.pitch + place.x,
                  size.height == 1 && size.depth == 1 ? size.width : memory.pitch, slice_bytes};
  return array ? arrays_locate(array, place, size, out) : cudaSuccess;
}

cudaError_t copies_new_3d(const struct cudaMemcpy3DParms *p, Work **out) {
  NEED(p);
  if (gpu_is_used() && (p->srcArray || p->dstArray)) return cudaSuccess;
  if (p->srcArray) TRY(arrays_check(p->srcArray, HANDLE_ARRAY));
  if (p->dstArray) TRY(arrays_check(p->dstArray, HANDLE_ARRAY));
  const Array *array = p->srcArray ? p->srcArray : p->dstArray;
  struct cudaExtent size = p->extent;
  if (array) size.width *= image_texel_bytes(&array->image);
  Layout to = {0}, from = {0};
  TRY(locate(p->dstArray, p->dstPtr, p->dstPos, size, &to));
  TRY(locate(p->srcArray, p->srcPtr, p->srcPos, size, &from));
  return copies_new(to, from, size, p->kind, out);
}

cudaError_t copies_new_fill(Layout to, uint32_t value, unsigned value_bytes, struct cudaExtent size,
                            Work **out) {
  *out = NULL;
  if (is_empty(size)) return cudaSuccess;
  TRY(check_pitch(to, size, cudaErrorInvalidValue));
  TRY(check_side(to, size, true, true));
  Copy *fill = work_new(sizeof *fill, cudaGraphNodeTypeMemset, run_fill);
  *fill = (Copy){fill->work, to, .size = size, .value = value, .value_bytes = value_bytes};
  *out = &fill->work;
  return cudaSuccess;
}

/* The API */

static bool is_on_device(Layout layout) {
  const Allocation *allocation = allocations_near(layout.address);
  return !layout.address || (allocation && allocation->kind == MEMORY_DEVICE);
}

void copies_check_end(Layout layout, struct cudaExtent size, bool is_target) {
  const size_t bytes = is_empty(size) ? 0 : span_of_rows(layout, size);
  Allocation *allocation = allocations_near(layout.address);
  if (allocation) return allocations_use(allocation, !is_target, is_target);
  const size_t valid_bytes = copies_check_host((void *)layout.address, bytes,
                                               is_target ? "write" : "read", calls_current());
  if (valid_bytes < bytes) gpu_limit_call(valid_bytes);
}

static void check_ends(const Copy *copy) {
  if (copy->work.type == cudaGraphNodeTypeMemcpy) copies_check_end(copy->from, copy->size, false);
  copies_check_end(copy->to, copy->size, true);
}

/* Within the device no copy makes the host wait. The host's own memory is read before the call returns,
 * and written before it returns, even by an asynchronous one. */
cudaError_t copies_submit(Work *work, cudaStream_t handle, bool is_async) {
  Stream *stream;
  const cudaError_t status = streams_find(handle, &stream);
  if (!status && work && gpu_is_used()) check_ends((const Copy *)work);
  if (status || !work || gpu_is_used()) return free(work), status;
  const Copy copy = *(const Copy *)work;
  TRY(streams_submit(stream, work));
  if (stream->capture && is_async) return cudaSuccess;
  if (is_async ? !allocations_near(copy.to.address)
               : !is_on_device(copy.to) || !is_on_device(copy.from))
    return streams_wait(stream);
  if (copy.from.address && !allocations_near(copy.from.address)) streams_drain(stream);
  return cudaSuccess;
}

static cudaError_t copy_2d(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                           size_t width, size_t height, enum cudaMemcpyKind kind,
                           cudaStream_t stream, bool is_async) {
  Work *work = NULL;
  TRY(copies_new((Layout){(uintptr_t)to, to_pitch, 0}, (Layout){(uintptr_t)from, from_pitch, 0},
                 (struct cudaExtent){width, height, 1}, kind, &work));
  return copies_submit(work, stream, is_async);
}

static cudaError_t copy_3d(const struct cudaMemcpy3DParms *p, cudaStream_t stream, bool is_async) {
  Work *work = NULL;
  TRY(copies_new_3d(p, &work));
  return copies_submit(work, stream, is_async);
}

static cudaError_t copy_peer(void *to, int to_device, const void *from, int from_device,
                             size_t bytes, cudaStream_t stream, bool is_async) {
  TRY(cudaSetDevice(to_device));
  TRY(cudaSetDevice(from_device));
  return copy_2d(to, bytes, from, bytes, bytes, 1, cudaMemcpyDeviceToDevice, stream, is_async);
}

static cudaError_t copy_symbol(const void *symbol, void *other, size_t bytes, size_t offset,
                               enum cudaMemcpyKind kind, bool is_target, cudaStream_t stream,
                               bool is_async) {
  char *start;
  TRY(cudaGetSymbolAddress((void **)&start, symbol));
  if (kind < cudaMemcpyDeviceToDevice &&
      kind != (is_target ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost))
    return calls_fail(cudaErrorInvalidMemcpyDirection,
                      "the symbol is on the device, and the direction says otherwise");
  return copy_2d(is_target ? start + offset : other, bytes, is_target ? other : start + offset,
                 bytes, bytes, 1, kind, stream, is_async);
}

static cudaError_t fill(void *to, size_t pitch, size_t rows, int value, struct cudaExtent size,
                        cudaStream_t stream, bool is_async) {
  Work *work = NULL;
  TRY(copies_new_fill((Layout){(uintptr_t)to, pitch, pitch * rows}, (uint8_t)value, 1, size,
                      &work));
  const uint32_t repeated = (uint8_t)value * 0x01010101u;
  if ((value < INT8_MIN || value > UINT8_MAX) && (uint32_t)value != repeated &&
      value != (uint16_t)repeated)
    report_doubt(calls_current(), "value",
                 "it sets each byte to the lowest byte of %d, so an int becomes %d", value,
                 (int)repeated);
  return copies_submit(work, stream, is_async);
}

WITH_TWIN(cudaMemcpy, copy_2d, (dst, count, src, count, count, 1, kind), void *dst, const void *src,
          size_t count, enum cudaMemcpyKind kind)
WITH_TWIN(cudaMemcpy2D, copy_2d, (dst, dpitch, src, spitch, width, height, kind), void *dst,
          size_t dpitch, const void *src, size_t spitch, size_t width, size_t height,
          enum cudaMemcpyKind kind)
WITH_TWIN(cudaMemcpy3D, copy_3d, (p), const struct cudaMemcpy3DParms *p)
WITH_TWIN(cudaMemcpyPeer, copy_peer, (dst, dstDevice, src, srcDevice, count), void *dst,
          int dstDevice, const void *src, int srcDevice, size_t count)
WITH_TWIN(cudaMemcpyToSymbol, copy_symbol, (symbol, (void *)src, count, offset, kind, true),
          const void *symbol, const void *src, size_t count, size_t offset,
          enum cudaMemcpyKind kind)
WITH_TWIN(cudaMemcpyFromSymbol, copy_symbol, (symbol, dst, count, offset, kind, false), void *dst,
          const void *symbol, size_t count, size_t offset, enum cudaMemcpyKind kind)
WITH_TWIN(cudaMemset, fill, (devPtr, count, 1, value, (struct cudaExtent){count, 1, 1}),
          void *devPtr, int value, size_t count)
WITH_TWIN(cudaMemset2D, fill, (devPtr, pitch, height, value, (struct cudaExtent){width, height, 1}),
          void *devPtr, size_t pitch, int value, size_t width, size_t height)
WITH_TWIN(cudaMemset3D, fill,
          (pitchedDevPtr.ptr, pitchedDevPtr.pitch, pitchedDevPtr.ysize, value, extent),
          struct cudaPitchedPtr pitchedDevPtr, int value, struct cudaExtent extent)
