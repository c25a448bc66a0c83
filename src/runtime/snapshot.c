#include "runtime/snapshot.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/room.h"
#include "runtime/gpu.h"

/* In all, for one program. On a GPU, where programs run at full size, a part of the host's memory is allowed too. */
#define MAX_SAVED_BYTES ((size_t)1 << 30)
enum { HOST_MEMORY_RATIO = 4 };
/* With more stretches than this, the rest of an allocation counts as written. */
enum { MAX_STRETCHES = 1 << 14, MAX_POINTERS = 1 << 16 };

static size_t saved_bytes;

/* Writes the field `key`, if it makes the file. */
static int create(Text *out, const char *key) {
  static int count;
  char *path = text_printf("%s/%d.%d", report_settings()->folder, getpid(), ++count);
  const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (file >= 0) record_string(out, key, path);
  free(path);
  return file;
}

/* The places of words that point into an allocation, so that the shell can point them at its copy. */
static void list_pointers(Text *out, const uint8_t *data, size_t start, size_t end, int *count) {
  for (size_t at = ROUND_UP(start, sizeof(uint64_t));
       at + sizeof(uint64_t) <= end && *count < MAX_POINTERS; at += sizeof(uint64_t)) {
    const uint64_t word = *(const uint64_t *)(data + at);
    const Allocation *target =
        word >> 32 && allocations_is_cudas(word) ? allocations_near(word) : NULL;
    if (target && allocations_holds(target, word, 0))
      record_integer(out, NULL, (int64_t)at), ++*count;
  }
}

/* The file has the written stretches, one after another. */
static void save(Text *out, const Allocation *allocation) {
  const size_t most_bytes =
      MAX(MAX_SAVED_BYTES, gpu_is_used() ? room_measure().total_bytes / HOST_MEMORY_RATIO : 0);
  SimRegion *region = !gpu_is_used()                                  ? allocation->region
                      : allocation->bytes <= most_bytes - saved_bytes ? gpu_fetch(allocation)
                                                                      : NULL;
  Text pointers = {0};
  record_open(out, NULL);
  allocations_describe_fields(out, allocation);
  const int file = create(out, "path");
  bool ok = file >= 0 && region;
  int count = 0, pointer_count = 0;
  record_open(out, "written");
  for (size_t at = 0, len; ok && (len = sim_find_stretch(region, true, &at, allocation->bytes));
       at += len) {
    if (++count == MAX_STRETCHES) len = allocation->bytes - at;
    ok = len <= most_bytes - saved_bytes && file_write_all(file, region->data + at, len);
    if (!ok) break;
    saved_bytes += len;
    record_integer(out, NULL, (int64_t)at);
    record_integer(out, NULL, (int64_t)len);
    list_pointers(&pointers, region->data, at, at + len, &pointer_count);
  }
  record_close(out);
  record_open(out, "pointers");
  text_put(out, text_span(&pointers).text);
  record_close(out);
  record_boolean(out, "is_whole", ok);
  record_close(out);
  if (file >= 0) close(file);
  if (region && !allocation->region) sim_free(allocations_memory(), region);
  free(pointers.data);
}

void snapshot_write_text(Text *out, const char *key, Span text) {
  const int file = create(out, key);
  if (file >= 0) file_write_all(file, text.text, text.len), close(file);
}

void snapshot_launch(Text *out, const Launch *launch, Allocation *const *allocations, size_t count,
                     bool has_arguments) {
  const Kernel *kernel = launch->kernel;
  record_open(out, "snapshot");
  record_open(out, "params");
  for (int i = 0; i < kernel->source->header.param_count; i++) {
    const PtxVariable *param = kernels_param(kernel, i);
    record_bytes(out, NULL,
                 (Span){(const char *)launch->params + param->offset_bytes, param->bytes});
  }
  record_close(out);
  snapshot_write_text(out, "ptx_path", kernel->module->ptx->text);
  record_boolean(out, "has_arguments", has_arguments);
  record_open(out, "allocations");
  for (size_t i = 0; i < count; i++)
    if (allocations[i]->is_live) save(out, allocations[i]);
  record_close(out);
  record_close(out);
}

void snapshot_send_live(void) {
  Text message = {0};
  size_t position = 0;
  allocations_find_blanks();
  record_open(&message, "allocations");
  for (const Allocation *allocation; (allocation = allocations_next(&position));)
    save(&message, allocation);
  record_close(&message);
  report_tell("live", &message);
}
