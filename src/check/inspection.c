#include "check/inspection.h"

#include <string.h>

static const char *keep(Inspection *inspection, const char *text) {
  return text ? arena_string(&inspection->arena, text, strlen(text)) : NULL;
}

static bool describes(const ArrayHint *hint, const SimArray *array, size_t param_count) {
  const size_t bytes = array->label.bytes;
  if (array->index >= 0 && (size_t)array->index < param_count)
    return hint->param == (size_t)array->index + 1;
  if (hint->count &&
      (hint->element_bytes ? hint->count * hint->element_bytes != bytes : bytes % hint->count != 0))
    return false;
  if (array->index < 0) return hint->address == array->address;
  return hint->name && array->label.name && !strcmp(hint->name, array->label.name);
}

static void list(Inspection *inspection, const SimArray *array) {
  ListedArray listed = {.label = array->label, .address = array->address, .hint = -1};
  listed.label.name = keep(inspection, array->label.name);
  VEC_EACH (hint, inspection->hints) {
    if (!describes(hint, array, inspection->launch->param_count)) continue;
    listed.hint = (int)(hint - inspection->hints.items);
    if (!listed.label.element_bytes)
      listed.label.element_bytes =
          hint->count ? array->label.bytes / hint->count : hint->element_bytes;
    break;
  }
  const bool is_users_shared = array->label.space == SPACE_SHARED && array->label.name;
  listed.is_hidden = listed.hint < 0 && array->index >= 0 && !is_users_shared;
  inspection->arrays[inspection->array_count] = listed;
  inspection->array_count++;
}

Inspection *inspection_start(WatchedLaunch *launch) {
  Inspection *inspection = launch->options->inspection;
  inspection->clear(inspection);
  inspection->launch = launch;
  inspection->line_count = launch->line_count;
  inspection->lines =
      arena_copy(&inspection->arena, launch->lines, launch->line_count * sizeof(SourceLine));
  for (size_t i = 0; i < launch->line_count; i++)
    inspection->lines[i].file = keep(inspection, launch->lines[i].file);
  inspection->arrays = arena_alloc(
      &inspection->arena, (launch->array_count + MAX_UNNAMED_ARRAYS) * sizeof(ListedArray));
  inspection->array_count = 0;
  for (size_t i = 0; i < launch->array_count; i++) {
    SimArray array = launch->arrays[i];
    array.index = (int)i; /* a parameter that is no pointer has none */
    list(inspection, &array);
  }
  return inspection;
}

static int find_unnamed(const Inspection *inspection, uint64_t address) {
  for (size_t i = inspection->launch->array_count; i < inspection->array_count; i++)
    if (inspection->arrays[i].address == address) return (int)i;
  return -1;
}

int inspection_find(Inspection *inspection, const SimArray *array) {
  if (array->index >= 0) return array->index;
  WatchedLaunch *launch = inspection->launch;
  int found = find_unnamed(inspection, array->address);
  if (found >= 0) return found;
  pthread_mutex_lock(&launch->lock);
  found = find_unnamed(inspection, array->address);
  if (found < 0 && inspection->array_count < launch->array_count + MAX_UNNAMED_ARRAYS) {
    found = (int)inspection->array_count;
    list(inspection, array);
  }
  pthread_mutex_unlock(&launch->lock);
  return found;
}

bool inspection_reads_unset(const Access *access, unsigned lane) {
  return access->site->kind == ACCESS_READ && access->written &&
         !memchr(access->written + access_offset(access, lane), 1,
                 access->bytes - access->site->spare_bytes);
}

void inspection_free(Inspection *inspection) {
  if (!inspection) return;
  inspection->clear(inspection);
  free(inspection->hints.items);
  arena_free(&inspection->arena);
  free(inspection);
}
