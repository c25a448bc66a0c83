/* map.h: a hash table from a name and a number to an index. Either part of a key may be empty. */
#ifndef CUSH_MAP_H
#define CUSH_MAP_H

#include "base/text.h"

/* A zeroed Map is empty. It borrows the text of its keys. */
typedef struct {
  struct MapEntry *entries;
  size_t count, capacity;
} Map;

/* Returns the index, or -1. */
int map_get(const Map *map, Span name, uint64_t number);
/* `index` is 0 or more. */
void map_set(Map *map, Span name, uint64_t number, int index);
void map_free(Map *map);

#endif
