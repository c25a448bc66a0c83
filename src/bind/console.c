/* What a running launch shows: its kernel's output, and its progress. */
#include <stdio.h>
#include <unistd.h>

#include "bind/bind.h"

static void print(const char *text, size_t len) {
  fwrite(text, 1, len, stdout);
  fflush(stdout);
}

static void progress(const char *kernel, double done) {
  static const char FULL[] = "##############################";
  const int width = sizeof FULL - 1;
  if (!isatty(STDERR_FILENO)) return;
  if (done < 0)
    fputs("\r\033[K", stderr);
  else
    fprintf(stderr, "\r%.24s [%-*.*s] %3d%% simulated\033[K", kernel, width, (int)(done * width),
            FULL, (int)(100 * done));
}

const LaunchConsole bind_console = {print, progress};
