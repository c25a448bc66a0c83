/* host_algorithms.h: what CUB does for a GPU, in plain C for the simulator. A job's addresses are
 * the host's. */
#ifndef CUSH_DEVICE_HOST_ALGORITHMS_H
#define CUSH_DEVICE_HOST_ALGORITHMS_H

#include "base/diag.h"
#include "device/algorithms.h"

/* These fail only at Ctrl-C, or when the host has no room. */
bool host_sort(SortJob *job, Diag *diag);
bool host_scan(const ScanJob *job, Diag *diag);
bool host_multiply(const ProductJob *job, Diag *diag);

#endif
