/* report.h: the line to the shell that watches over this program, and the program's end.
 *
 * A message is one record on one line. lua/cush/program/watch.lua reads them. */
#ifndef CUSH_RUNTIME_REPORT_H
#define CUSH_RUNTIME_REPORT_H

#include "runtime/calls.h"

typedef struct {
  const char *folder;         /* for files that the shell is to read */
  const char *library_folder; /* the toolkit's */
  bool checks_fully;
  bool keeps_arguments; /* of a launch that has findings */
  bool is_strict;
  bool is_on_gpu, is_guarded;
} Settings;

const Settings *report_settings(void);
bool report_is_own_code(const void *address);

/* A failure becomes a finding only if the program does not look at it. */
typedef enum { REPORT_FINDING, REPORT_FAILURE } ReportType;

/* Starts a message about a mistake. */
Text report_begin(const char *kind, const char *severity, const char *cause);
__attribute__((format(printf, 2, 0))) void report_reason(Text *message, const char *format,
                                                         va_list args);
/* Sends the message, frees it, and returns its number. One with the same call and key as an earlier
 * one is only counted. The shell may end the program here. */
int report_send(Text *message, ReportType type, Call call, uint64_t key);
bool report_is_known(Call call, uint64_t key);
void report_repeat(int id);
void report_noticed(int id);
/* A warning about a call that succeeds. */
__attribute__((format(printf, 3, 4))) void report_doubt(Call call, const char *cause,
                                                        const char *format, ...);

/* Sends and frees a message of that type, which needs no answer. */
void report_tell(const char *type, Text *fields);

/* The same for one that the shell answers with a text, which is appended. It may be empty. */
void report_inquire(const char *type, Text *fields, Text *answer);

/* Ends the program without its own clean-up. */
__attribute__((noreturn)) void report_exit(int status);
/* Flushes the output, and sends the counts. */
void report_finish(bool is_whole);

/* signals.c: crashes, Ctrl-C and the time limit. */
void signals_install(void);
/* While a kernel runs, it is the engine that stops. */
void signals_count_kernel(int change);
/* Tells where the host was. */
void signals_report_stop(Call call);
__attribute__((noreturn)) void signals_end_stopped(void);

#endif
