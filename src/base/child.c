#include "base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/interrupt.h"
#include "base/mem.h"
#include "base/room.h"

enum { LOOK_UP_MS = 50 };

static void lower_limit(int resource, rlim_t value) {
  struct rlimit limit;
  if (getrlimit(resource, &limit) || limit.rlim_cur <= value) return;
  setrlimit(resource, &(struct rlimit){value, value});
}

void child_limit(unsigned cpu_s, size_t address_bytes) {
  lower_limit(RLIMIT_CORE, 0);
  lower_limit(RLIMIT_CPU, cpu_s);
  lower_limit(RLIMIT_AS, address_bytes);
}

/* The parent's exit handlers and unflushed files are not the child's to deal with. */
static void leave(void) { _exit(EXIT_FAILURE); }

/* Sends the output's size, and then the output. */
static void serve(const ChildJob *job, int pipe_end) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  atexit(leave);
  mem_on_exhaustion(leave);
  const int answer = fcntl(pipe_end, F_DUPFD, STDERR_FILENO + 1);
  const int nowhere = open("/dev/null", O_RDWR);
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) dup2(nowhere, stream);
  child_limit(job->cpu_s, room_mapped_bytes() + job->memory_bytes);
  Text out = {0};
  job->work(job->context, &out);
  _exit(!file_write_all(answer, &out.len, sizeof out.len) ||
        !file_write_all(answer, out.data, out.len));
}

static ChildEnd receive(int pipe_end, void *to, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const int ready = poll(&(struct pollfd){.fd = pipe_end, .events = POLLIN}, 1, LOOK_UP_MS);
    if (interrupt_pending()) return CHILD_INTERRUPTED;
    if (ready < 1) continue;
    const ssize_t len = read(pipe_end, (char *)to + done, bytes - done);
    if (len < 1) return CHILD_DIED;
    done += (size_t)len;
  }
  return CHILD_FINISHED;
}

static ChildEnd receive_output(int pipe_end, Text *out) {
  size_t len;
  ChildEnd end = receive(pipe_end, &len, sizeof len);
  if (end != CHILD_FINISHED) return end;
  if (!text_reserve(out, len)) return CHILD_FAILED;
  if ((end = receive(pipe_end, out->data + out->len, len)) == CHILD_FINISHED) out->len += len;
  out->data[out->len] = '\0';
  return end;
}

/* Returns the processor time that the child used, to the nearest second. */
static unsigned reap(pid_t child) {
  struct rusage used = {0};
  while (wait4(child, NULL, 0, &used) < 0 && errno == EINTR) continue;
  const long microseconds = used.ru_utime.tv_usec + used.ru_stime.tv_usec;
  return (unsigned)(used.ru_utime.tv_sec + used.ru_stime.tv_sec +
                    (microseconds + 500000) / 1000000);
}

ChildEnd child_run(const ChildJob *job, Text *out) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return CHILD_FAILED;
  const pid_t child = fork();
  if (!child) serve(job, ends[1]);
  close(ends[1]);
  ChildEnd end = child < 0 ? CHILD_FAILED : receive_output(ends[0], out);
  const int error = errno;
  close(ends[0]);
  if (child > 0 && (end == CHILD_INTERRUPTED || end == CHILD_FAILED)) kill(child, SIGKILL);
  if (child > 0 && reap(child) >= job->cpu_s && end == CHILD_DIED) end = CHILD_OUT_OF_TIME;
  errno = error;
  return end;
}
