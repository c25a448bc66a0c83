#include "base/record.h"

#include <inttypes.h>
#include <math.h>

static void start_field(Text *out, const char *key) {
  if (key) text_format(out, "%s=", key);
}

void record_string(Text *out, const char *key, const char *value) {
  if (value) record_bytes(out, key, span_of(value));
}

void record_bytes(Text *out, const char *key, Span value) {
  start_field(out, key);
  text_put(out, "\"");
  for (const char *at = value.text; at < value.text + value.len; at++) {
    if ((uint8_t)*at < ' ' || *at == '"' || *at == '\\')
      text_format(out, "\\%03d", *at);
    else
      text_add(out, at, 1);
  }
  text_put(out, "\",");
}

/* In hexadecimal, which wraps around, so that the least integer stays one. */
void record_integer(Text *out, const char *key, int64_t value) {
  start_field(out, key);
  text_format(out, "0x%" PRIx64 ",", (uint64_t)value);
}

/* As an integer times a power of two, since a locale may have another decimal point. */
void record_number(Text *out, const char *key, double value) {
  int exponent = 0;
  const double fraction = frexp(value, &exponent);
  start_field(out, key);
  if (isfinite(value))
    text_format(out, "%.0f/2^52*2^%d,", fraction * 0x1p53, exponent - 1);
  else
    text_format(out, "%d/0,", (value > 0) - (value < 0));
}

void record_boolean(Text *out, const char *key, bool value) {
  start_field(out, key);
  text_put(out, value ? "true," : "false,");
}

void record_open(Text *out, const char *key) {
  start_field(out, key);
  text_put(out, "{");
}

void record_close(Text *out) { text_put(out, "},"); }
