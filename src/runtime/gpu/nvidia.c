/* Finds NVIDIA's libraries, and makes the calls of them that are this library's own. */
#include <ctype.h>
#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

#include "runtime/gpu/calling.h"

static cudaStream_t side_stream;

static void *find_in(const char *file, const char *name) {
  void *library = dlopen(file, RTLD_LAZY);
  return library ? dlsym(library, name) : NULL;
}

/* A function's name starts with its library's, or with the start of that. */
void *nvidia_find(const char *name) {
  const char *start = name + strspn(name, "_");
  int len = 0;
  while (islower(start[len])) len++;
  const Span prefix = {start, (size_t)len};
  if (span_is(prefix, "cu")) return find_in("libcuda.so.1", name);
  if (span_is(prefix, "nvml")) return find_in("libnvidia-ml.so.1", name);
  const char *rest = span_is(prefix, "cuda") ? "rt" : "";
  char *pattern = text_printf("lib%.*s%s*.so*", len, start, rest),
       *plain = text_printf("lib%.*s%s.so", len, start, rest);
  Text folder = {0};
  for (const char *at = report_settings()->library_folder; *at; at++)
    text_format(&folder, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
  text_format(&folder, "/%s", pattern);
  glob_t files = {0};
  void *found = NULL;
  glob(folder.data, 0, NULL, &files);
  for (size_t i = 0; !found && i < files.gl_pathc; i++) found = find_in(files.gl_pathv[i], name);
  if (!found) found = find_in(plain, name);
  globfree(&files);
  free(folder.data);
  free(pattern);
  free(plain);
  return found;
}

void *nvidia_function(const char *name) {
  void *found = nvidia_find(name);
  if (!found)
    calls_refuse("no library of NVIDIA's that has %s is in %s, or on the library path", name,
                 report_settings()->library_folder);
  return found;
}

bool nvidia_succeeds(cudaError_t status) {
  if (status) REAL(cudaGetLastError)();
  return !status;
}

enum cudaStreamCaptureMode nvidia_relax(void) {
  enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  nvidia_restore(&mode);
  return mode;
}

void nvidia_restore(enum cudaStreamCaptureMode *mode) {
  nvidia_succeeds(REAL(cudaThreadExchangeStreamCaptureMode)(mode));
}

bool nvidia_copy(void *to, const void *from, size_t bytes) {
  RELAXED;
  return (side_stream ||
          nvidia_succeeds(REAL(cudaStreamCreateWithFlags)(&side_stream, cudaStreamNonBlocking))) &&
         nvidia_succeeds(REAL(cudaMemcpyAsync)(to, from, bytes, cudaMemcpyDefault, side_stream)) &&
         nvidia_succeeds(REAL(cudaStreamSynchronize)(side_stream));
}

static void *synchronize(void *function) {
  return (void *)(intptr_t)((cudaError_t(*)(void))function)();
}

/* CUDA has no wait with a limit, so another thread waits. */
bool nvidia_wait(double seconds) {
  pthread_t thread;
  const struct timespec end = calls_deadline(CLOCK_REALTIME, seconds);
  if (pthread_create(&thread, NULL, synchronize, (void *)REAL(cudaDeviceSynchronize))) return false;
  return !pthread_timedjoin_np(thread, NULL, &end) || (pthread_detach(thread), false);
}

void nvidia_reset(void) { side_stream = NULL; }
