#include "base/text.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"

Span span_of(const char *text) { return (Span){text, strlen(text)}; }

bool span_is(Span span, const char *text) { return span_equal(span, span_of(text)); }

bool span_equal(Span a, Span b) {
  return a.len == b.len && (!a.len || !memcmp(a.text, b.text, a.len));
}

bool span_starts(Span span, const char *prefix) {
  const size_t len = strlen(prefix);
  return span.len >= len && !memcmp(span.text, prefix, len);
}

uint64_t span_hash(Span span) {
  uint64_t hash = span.len;
  for (size_t at = 0; at < span.len; at += 8) {
    uint64_t word = 0;
    memcpy(&word, span.text + at, MIN(8, span.len - at));
    hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
    hash ^= hash >> 29;
  }
  hash *= 0xBF58476D1CE4E5B9u;
  return hash ^ hash >> 32;
}

static bool has_room(const Text *text, size_t len) { return text->len + len < text->capacity; }

static size_t next_capacity(const Text *text, size_t len) {
  return MAX(text->capacity * 2, text->len + len + 64);
}

bool text_reserve(Text *text, size_t len) {
  if (has_room(text, len)) return true;
  char *larger = realloc(text->data, next_capacity(text, len));
  if (!larger) return false;
  larger[text->len] = '\0';
  *text = (Text){.data = larger, .len = text->len, .capacity = next_capacity(text, len)};
  return true;
}

static char *make_room(Text *text, size_t len) {
  if (!has_room(text, len)) {
    text->capacity = next_capacity(text, len);
    text->data = mem_resize(text->data, text->capacity, 1);
  }
  return text->data + text->len;
}

void text_add(Text *text, const void *bytes, size_t len) {
  char *end = make_room(text, len);
  if (len) memcpy(end, bytes, len);
  end[len] = '\0';
  text->len += len;
}

void text_put(Text *text, const char *string) { text_add(text, string, strlen(string)); }

void text_vformat(Text *text, const char *format, va_list args) {
  va_list again;
  va_copy(again, args);
  const int len = vsnprintf(NULL, 0, format, again);
  va_end(again);
  if (len < 0) return;
  vsnprintf(make_room(text, (size_t)len), (size_t)len + 1, format, args);
  text->len += (size_t)len;
}

void text_format(Text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  text_vformat(text, format, args);
  va_end(args);
}

Span text_span(const Text *text) { return (Span){text->data ? text->data : "", text->len}; }

char *text_printf(const char *format, ...) {
  Text text = {0};
  text_put(&text, "");
  va_list args;
  va_start(args, format);
  text_vformat(&text, format, args);
  va_end(args);
  return text.data;
}
