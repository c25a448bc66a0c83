#include "runtime/snapshot.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "runtime/report.h"

/* In all, for one program. */
#define MAX_SAVED_BYTES ((size_t)1 << 30)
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
    const Allocation *target = allocations_is_cudas(word) ? allocations_near(word) : NULL;
    if (target && allocations_holds(target, word, 0))
      record_integer(out, NULL, (int64_t)at), ++*count;
  }
}

/* The file has the written stretches, one after another. */
static void save(Text *out, const Allocation *allocation) {
  Text pointers = {0};
  record_open(out, NULL);
  allocations_describe_fields(out, allocation);
  const int file = create(out, "path");
  bool ok = file >= 0;
  int count = 0, pointer_count = 0;
  record_open(out, "written");
  for (size_t at = 0, len;
       ok && (len = sim_find_stretch(allocation->region, true, &at, allocation->bytes));
       at += len) {
    if (++count == MAX_STRETCHES) len = allocation->bytes - at;
    ok = len <= MAX_SAVED_BYTES - saved_bytes &&
         file_write_all(file, allocation->region->data + at, len);
    if (!ok) break;
    saved_bytes += len;
    record_integer(out, NULL, (int64_t)at);
    record_integer(out, NULL, (int64_t)len);
    list_pointers(&pointers, allocation->region->data, at, at + len, &pointer_count);
  }
  record_close(out);
  record_open(out, "pointers");
  text_put(out, text_span(&pointers).text);
  record_close(out);
  record_boolean(out, "is_whole", ok);
  record_close(out);
  if (file >= 0) close(file);
  free(pointers.data);
}

void snapshot_launch(Text *out, const Reach *reach) {
  const Kernel *kernel = reach->launch->kernel;
  record_open(out, "snapshot");
  record_open(out, "params");
  for (int i = 0; i < kernel->source->header.param_count; i++) {
    const PtxVariable *param = kernels_param(kernel, i);
    record_bytes(out, NULL,
                 (Span){(const char *)reach->launch->params + param->offset_bytes, param->bytes});
  }
  record_close(out);
  const int file = create(out, "ptx_path");
  if (file >= 0)
    file_write_all(file, kernel->module->ptx->text.text, kernel->module->ptx->text.len),
        close(file);
  record_open(out, "allocations");
  VEC_EACH (touch, reach->touches)
    if (touch->allocation->region) save(out, touch->allocation);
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
