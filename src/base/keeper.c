/* The process may have threads, so what runs after a fork makes only system calls. */
#include "base/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"

enum { EXIT_NOT_RUN = 127 };

static void put(int descriptor, const char *text) {
  if (write(descriptor, text, strlen(text)) < 0) return;
}

/* When memory runs out, the system should kill the program and not the shell. */
__attribute__((noreturn)) static void become(const KeeperJob *job, const sigset_t *mask) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  put(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC), "1000");
  for (int i = 0; i < KEEPER_DESCRIPTORS; i++)
    if (job->descriptors[i] >= 0) dup2(job->descriptors[i], i);
  signal(SIGINT, signal(SIGINT, SIG_DFL) == SIG_IGN ? SIG_IGN : SIG_DFL);
  sigprocmask(SIG_SETMASK, mask, NULL);
  if (job->cpu_s) child_limit(job->cpu_s, job->memory_bytes);
  environ = (char **)job->environment;
  if (!job->folder || !chdir(job->folder)) execvp(job->path, job->words);
  const char *parts[] = {"cush: cannot run ", job->path, ": ", strerror(errno), "\n"};
  for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) put(STDERR_FILENO, parts[i]);
  _exit(EXIT_NOT_RUN);
}

/* Orphans become the keeper's children, so this reaches all, a generation at a time. */
static void kill_all(pid_t program) {
  if (program) kill(program, SIGKILL), waitpid(program, NULL, 0);
  for (;;) {
    char list[4096];
    const int file = open("/proc/thread-self/children", O_RDONLY);
    const ssize_t len = read(file, list, sizeof list - 1);
    close(file);
    if (len < 1) return;
    list[len] = '\0';
    for (char *at = list, *end; (end = strchr(at, ' ')); at = end + 1)
      kill((pid_t)strtol(at, NULL, 10), SIGKILL);
    wait(NULL);
    while (waitpid(-1, NULL, WNOHANG) > 0) continue;
  }
}

/* Each byte from the line is a signal to pass on. */
__attribute__((noreturn)) static void keep(const KeeperJob *job, int line, const sigset_t *mask) {
  sigset_t deaths;
  sigemptyset(&deaths);
  sigaddset(&deaths, SIGCHLD);
  signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  struct pollfd news[] = {{line, POLLIN, 0}, {signalfd(-1, &deaths, SFD_CLOEXEC), POLLIN, 0}};
  pid_t program = fork();
  if (!program) become(job, mask);
  int status = W_EXITCODE(EXIT_NOT_RUN, 0);
  for (char number; program > 0 && poll(news, 2, -1) > 0;) {
    if (news[0].revents && read(line, &number, 1) < 1) break;
    if (news[0].revents) kill(program, number);
    if (!news[1].revents ||
        read(news[1].fd, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) < 0)
      continue;
    int own;
    for (pid_t dead; (dead = waitpid(-1, &own, WNOHANG)) > 0;)
      if (dead == program) program = 0, status = own;
  }
  kill_all(program > 0 ? program : 0);
  send(line, &status, sizeof status, MSG_NOSIGNAL);
  _exit(EXIT_SUCCESS);
}

/* Returns in both. The child has every signal blocked, and the other end of the line. */
static pid_t split(Keeper *keeper, sigset_t *mask) {
  int ends[2];
  sigset_t all;
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return -1;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, mask);
  const pid_t child = fork();
  const int error = errno;
  if (child) pthread_sigmask(SIG_SETMASK, mask, NULL);
  close(ends[!child]);
  if (child < 0) close(ends[1]);
  *keeper = child < 0 ? (Keeper){0} : (Keeper){child, ends[child != 0]};
  errno = error;
  return child;
}

bool keeper_start(Keeper *keeper, const KeeperJob *job) {
  sigset_t mask;
  const pid_t child = split(keeper, &mask);
  if (!child) keep(job, keeper->line, &mask);
  return child > 0;
}

void keeper_signal(const Keeper *keeper, int number) {
  send(keeper->line, &(char){(char)number}, 1, MSG_NOSIGNAL);
}

int keeper_status(const Keeper *keeper) {
  int status = SIGKILL;
  while (recv(keeper->line, &status, sizeof status, MSG_WAITALL) < 0 && errno == EINTR) continue;
  return status;
}

/* Later keepers have copies of the line, so closing it would not be enough. */
void keeper_end(Keeper *keeper) {
  if (!keeper->process) return;
  shutdown(keeper->line, SHUT_WR);
  while (waitpid(keeper->process, NULL, 0) < 0 && errno == EINTR) continue;
  close(keeper->line);
  *keeper = (Keeper){0};
}

/* If this process dies, those copies keep the folder until their programs are gone. */
bool keeper_start_folder(Keeper *janitor, char *pattern) {
  sigset_t mask;
  if (!mkdtemp(pattern)) return false;
  const pid_t child = split(janitor, &mask);
  if (child < 0) rmdir(pattern);
  if (child) return child > 0;
  setsid();
  while (read(janitor->line, &(char){0}, 1) > 0) continue;
  execl("/bin/rm", "rm", "-rf", "--", pattern, (char *)NULL);
  _exit(EXIT_NOT_RUN);
}
