/* decode.h: turns what a file holds into the bytes of a buffer. */
#ifndef CUSH_DECODE_H
#define CUSH_DECODE_H

#include "base/input.h"
#include "base/text.h"

/* Where decoding starts, and what takes each piece of its result. */
typedef struct {
  const Input *input;
  size_t offset_bytes;
  Progress *progress;
  bool (*put)(void *context, const void *bytes, size_t len, Diag *);
  void *context;
} Decoding;

/* Appends as UTF-8 what starts with a byte-order mark of UTF-16. Fails, with errno set, where it is not that. */
bool decode_utf16(Span bytes, Text *out);

/* Turns the first `count` numbers of a plain Netpbm image into elements of 1 byte, or of 2 when
 * `greatest` is over 255. Fails for a number over `greatest`, other text, or too few. */
bool decode_samples(const Decoding *decoding, size_t count, unsigned greatest, Diag *diag);

/* Reverses the bytes of each element, which has 1, 2, 4 or 8 and need not be aligned. */
void decode_swap(void *elements, size_t bytes, size_t element_bytes);

#endif
