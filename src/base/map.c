#include "base/map.h"

#include "base/mem.h"

struct MapEntry {
  Span name;
  uint64_t number;
  int index;
  bool used;
};

static struct MapEntry *slot_for(const Map *map, Span name, uint64_t number) {
  size_t at = (span_hash(name) ^ number) * 0x9E3779B97F4A7C15u >> 32;
  for (;; at++) {
    struct MapEntry *entry = &map->entries[at & (map->capacity - 1)];
    if (!entry->used || (entry->number == number && span_equal(entry->name, name))) return entry;
  }
}

int map_get(const Map *map, Span name, uint64_t number) {
  if (!map->count) return -1;
  const struct MapEntry *entry = slot_for(map, name, number);
  return entry->used ? entry->index : -1;
}

void map_set(Map *map, Span name, uint64_t number, int index) {
  if (2 * map->count >= map->capacity) {
    Map larger = {.count = map->count, .capacity = MAX(16, 2 * map->capacity)};
    larger.entries = mem_alloc(larger.capacity, sizeof *larger.entries);
    for (size_t i = 0; i < map->capacity; i++) {
      const struct MapEntry *old = &map->entries[i];
      if (old->used) *slot_for(&larger, old->name, old->number) = *old;
    }
    free(map->entries);
    *map = larger;
  }
  struct MapEntry *entry = slot_for(map, name, number);
  map->count += !entry->used;
  *entry = (struct MapEntry){name, number, index, true};
}

void map_free(Map *map) {
  free(map->entries);
  *map = (Map){0};
}
