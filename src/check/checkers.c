/* A new checker is a file that defines a Watcher, and a place in these lists. */
#include "sim/events.h"

extern const Watcher checker_refusals, checker_mistakes, checker_races, checker_flights,
    checker_unwritten, checker_traffic, checker_idle;

const Watcher *const checkers_for_faults[] = {&checker_refusals, NULL};
const Watcher *const checkers_for_errors[] = {&checker_mistakes, &checker_races, &checker_flights,
                                              NULL};
const Watcher *const checkers_for_everything[] = {&checker_mistakes,
                                                  &checker_races,
                                                  &checker_flights,
                                                  &checker_unwritten,
                                                  &checker_traffic,
                                                  &checker_idle,
                                                  NULL};
