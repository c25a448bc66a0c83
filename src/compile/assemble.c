#include "compile/assemble.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "compile/cache.h"
#include "compile/toolkit.h"

enum { INPUT, OUTPUT, LOG, FILE_COUNT };

/* The files live in memory, so a full or read-only disk does not matter. */
static bool run_ptxas(char *ptxas, Span ptx, int max_registers, Text *image, Diag *diag) {
  int files[FILE_COUNT], error = 0, status = 0;
  char paths[FILE_COUNT][32], arch[32], registers[32];
  for (int i = 0; i < FILE_COUNT; i++) {
    files[i] = memfd_create("cush", 0);
    if (files[i] < 0) error = errno;
    snprintf(paths[i], sizeof paths[i], "/proc/self/fd/%d", files[i]);
  }
  if (!error && !file_write_all(files[INPUT], ptx.text, ptx.len)) error = errno;
  const char *target = strstr(ptx.text, "\n.target ");
  target = target ? target + strlen("\n.target ") : "";
  snprintf(arch, sizeof arch, "-arch=%.*s", (int)strcspn(target, ", \n"), target);
  snprintf(registers, sizeof registers, "-maxrregcount=%d", max_registers);
  char *args[] = {ptxas, arch, paths[INPUT], "-o", paths[OUTPUT], max_registers ? registers : NULL,
                  NULL};

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, files[LOG], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, files[LOG], STDERR_FILENO);
  pid_t child = 0;
  if (!error) error = posix_spawn(&child, ptxas, &actions, NULL, args, environ);
  posix_spawn_file_actions_destroy(&actions);
  while (!error && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;

  Text log = {0};
  if (!error && !file_read(paths[status ? LOG : OUTPUT], status ? &log : image)) error = errno;
  if (error)
    diag_fail(diag, 0, "cannot run %s: %s", ptxas, strerror(error));
  else if (status)
    diag_fail(diag, 0, "the assembler failed: %s", log.len ? log.data : "it was stopped");
  free(log.data);
  for (int i = 0; i < FILE_COUNT; i++)
    if (files[i] >= 0) close(files[i]);
  return !error && !status;
}

bool assemble_ptx(Span ptx, int max_registers, Text *image, Diag *diag) {
  const Toolkit *toolkit = toolkit_find(diag);
  if (!toolkit) return false;
  if (!toolkit->ptxas_path) {
    text_add(image, ptx.text, ptx.len);
    return true;
  }
  Text key = {0};
  text_format(&key, "cubin %s %d\n", toolkit->identity, max_registers);
  text_add(&key, ptx.text, ptx.len);
  bool ok = cache_get(text_span(&key), image);
  if (!ok && (ok = run_ptxas(toolkit->ptxas_path, ptx, max_registers, image, diag)))
    cache_put(text_span(&key), text_span(image));
  free(key.data);
  return ok;
}
