#include "ptx/printf.h"

#include <string.h>

#include "base/mem.h"

static int take_argument(PrintfScan *scan, unsigned bytes) {
  const int offset = ROUND_UP(scan->offset, (int)bytes);
  scan->offset = offset + (int)bytes;
  return offset;
}

/* amount = "*" | digit* */
static void read_amount(PrintfScan *scan, int *amount, int *offset) {
  if (*scan->at == '*') {
    scan->at++;
    *offset = take_argument(scan, sizeof(int));
    return;
  }
  for (*amount = 0; *scan->at >= '0' && *scan->at <= '9'; scan->at++)
    *amount = MIN(*amount, 1 << 24) * 10 + (*scan->at - '0');
}

/* conversion = "%" flags amount ("." amount)? size letter */
bool printf_next(PrintfScan *scan, PrintfConversion *out) {
  const char *start = scan->at;
  *out = (PrintfConversion){.before = {start, strcspn(start, "%")},
                            .precision = -1,
                            .width_offset = -1,
                            .precision_offset = -1};
  scan->at += out->before.len;
  if (!*scan->at) return out->before.len > 0;
  if (scan->at[1] == '%') {
    out->before.len++;
    scan->at += 2;
    return true;
  }
  scan->at++;
  out->flags = (Span){scan->at, strspn(scan->at, "-+ #0")};
  scan->at += out->flags.len;
  read_amount(scan, &out->width, &out->width_offset);
  if (*scan->at == '.') {
    scan->at++;
    read_amount(scan, &out->precision, &out->precision_offset);
  }
  const Span size = {scan->at, strspn(scan->at, "hlzjtL")};
  scan->at += size.len;
  out->size = size;
  if (!*scan->at || !strchr("diouxXcpsfFeEgGaA", *scan->at)) {
    out->before.len = (size_t)(scan->at - start);
    return true;
  }
  out->letter = *scan->at++;
  out->bytes = strchr("diouxXc", out->letter) && (!size.len || *size.text == 'h') ? 4 : 8;
  out->value_bits = span_is(size, "hh") ? 8 : span_is(size, "h") ? 16 : 8 * out->bytes;
  out->offset = take_argument(scan, out->bytes);
  return true;
}
