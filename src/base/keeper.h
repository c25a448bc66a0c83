/* keeper.h: runs a program, with no shell, under a process that sees to it that nothing is left behind.
 *
 * The keeper kills the program and all that it started when the program ends, or when this process
 * lets go or dies. A janitor does the same for a temporary folder. Failures leave errno set. */
#ifndef CUSH_KEEPER_H
#define CUSH_KEEPER_H

#include <stdbool.h>
#include <sys/types.h>

enum { KEEPER_DESCRIPTORS = 4 };

typedef struct {
  const char *path; /* looked for on the PATH of `environment` */
  char *const *words, *const *environment;
  const char *folder; /* NULL for the current one */
  /* What the program gets as its first descriptors, each above those; with -1, what this process has. */
  int descriptors[KEEPER_DESCRIPTORS];
  unsigned cpu_s; /* with `memory_bytes`, limits each of its processes; 0 for no limits */
  size_t memory_bytes;
} KeeperJob;

/* A zeroed one has no process. */
typedef struct {
  pid_t process;
  int line; /* can be read once the program has ended */
} Keeper;

bool keeper_start(Keeper *keeper, const KeeperJob *job);
void keeper_signal(const Keeper *keeper, int number);
/* Waits for the program's end, and returns its status as wait(2) gives it. */
int keeper_status(const Keeper *keeper);
/* Returns once all is gone. It may be called twice. */
void keeper_end(Keeper *keeper);

/* Makes a folder as mkdtemp does, which lasts until keeper_end. */
bool keeper_start_folder(Keeper *janitor, char *pattern);

#endif
