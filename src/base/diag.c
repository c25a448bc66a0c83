#include "base/diag.h"

#include <stdarg.h>
#include <stdio.h>

bool diag_fail(Diag *diag, int line, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(diag->message, sizeof diag->message, format, args);
  va_end(args);
  diag->line = line;
  return false;
}
