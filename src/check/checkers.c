/* A new checker is a file that defines a Watcher, and a place in these lists. */
#include "sim/events.h"

extern const Watcher checker_refusals, checker_mistakes, checker_races, checker_flights,
    checker_tiles, checker_kin, checker_proxies, checker_locks, checker_aliases, checker_unwritten,
    checker_traffic, checker_idle;

#define FOR_ERRORS                                                                       \
  &checker_mistakes, &checker_races, &checker_flights, &checker_proxies, &checker_locks, \
      &checker_aliases, &checker_tiles, &checker_kin

const Watcher *const checkers_for_faults[] = {&checker_refusals, NULL};
const Watcher *const checkers_for_mistakes[] = {&checker_mistakes, NULL};
const Watcher *const checkers_for_errors[] = {FOR_ERRORS, NULL};
const Watcher *const checkers_for_results[] = {FOR_ERRORS, &checker_unwritten, NULL};
const Watcher *const checkers_for_everything[] = {FOR_ERRORS, &checker_unwritten, &checker_traffic,
                                                  &checker_idle, NULL};

void checkers_after(const Watcher *first, const Watcher *const *checkers, const Watcher **list) {
  *list++ = first;
  while ((*list++ = *checkers++)) continue;
}
