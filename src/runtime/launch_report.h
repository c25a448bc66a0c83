/* launch_report.h: tells the shell of launches, and of what is found in them, on either device. */
#ifndef CUSH_RUNTIME_LAUNCH_REPORT_H
#define CUSH_RUNTIME_LAUNCH_REPORT_H

#include "runtime/kernels.h"

/* Numbers each kernel, stack and shape. Returns -1 when there are too many. */
int launch_report_place(const Launch *launch);
void launch_report_count(int place);
/* Writes the counts. */
void launch_report_conclude(Text *out);

/* The parameter that the finding's array is named after, from 0, or -1. */
int launch_report_named_param(const Finding *finding);
bool launch_report_is_new(const Launch *launch, const Finding *finding);
/* Returns the finding's number. An assertion makes later calls fail, as on a GPU. */
int launch_report_finding(const Launch *launch, const Finding *finding, const Text *snapshot);
void launch_report_lost_output(Call printer);

/* Says once that the guard cannot check that part of the kernel; or if it is empty, any. */
void launch_report_unchecked(Kernel *kernel, Span part);

#endif
