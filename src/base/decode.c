#include "base/decode.h"

#include <iconv.h>
#include <stdint.h>
#include <string.h>

#include "base/mem.h"

enum { PIECE_BYTES = 1 << 20 };

/* A piece of the input, and what it becomes. */
typedef struct {
  uint8_t in[PIECE_BYTES], out[2 * PIECE_BYTES];
  size_t in_len, out_len;
  bool is_last;
} Piece;

bool decode_utf16(Span bytes, Text *out) {
  size_t in_left = bytes.len, out_left = 2 * bytes.len;
  if (!text_reserve(out, out_left)) return false;
  char *in = (char *)bytes.text, *end = out->data + out->len;
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)converter == -1) return false;
  const bool ok = iconv(converter, &in, &in_left, &end, &out_left) != (size_t)-1;
  iconv_close(converter);
  out->len = (size_t)(end - out->data);
  *end = '\0';
  return ok;
}

typedef struct {
  size_t count, found;
  unsigned greatest, value;
  bool in_number, in_comment;
} Samples;

static void end_number(Samples *samples, Piece *piece) {
  if (!samples->in_number) return;
  piece->out[piece->out_len++] = (uint8_t)samples->value;
  if (samples->greatest > UINT8_MAX) piece->out[piece->out_len++] = (uint8_t)(samples->value >> 8);
  samples->found++;
  samples->value = 0;
  samples->in_number = false;
}

/* samples = (digit+ | space | "#" text (CR | LF))* */
static bool convert_samples(Samples *samples, Piece *piece, Diag *diag) {
  for (size_t i = 0; i < piece->in_len && samples->found < samples->count; i++) {
    const uint8_t c = piece->in[i];
    if (samples->in_comment) {
      samples->in_comment = c != '\n' && c != '\r';
    } else if (c >= '0' && c <= '9') {
      samples->in_number = true;
      samples->value = 10 * samples->value + (c - '0');
      if (samples->value > samples->greatest)
        return diag_fail(diag, 0, "sample %zu is above the image's maximum value, %u",
                         samples->found, samples->greatest);
    } else if (c == '#' || c == ' ' || (c >= '\t' && c <= '\r')) {
      end_number(samples, piece);
      samples->in_comment = c == '#';
    } else {
      return diag_fail(diag, 0, "sample %zu is not a whole number, 0 or more", samples->found);
    }
  }
  if (piece->is_last) end_number(samples, piece);
  if (samples->found == samples->count) return piece->is_last = true;
  return !piece->is_last ||
         diag_fail(diag, 0, "it is truncated: its header promises %zu samples, and it holds %zu",
                   samples->count, samples->found);
}

bool decode_samples(const Decoding *decoding, size_t count, unsigned greatest, Diag *diag) {
  Samples samples = {.count = count, .greatest = greatest};
  Piece *piece = mem_resize(NULL, 1, sizeof *piece);
  size_t at = decoding->offset_bytes;
  bool ok;
  do {
    piece->in_len = MIN(decoding->input->bytes - at, PIECE_BYTES);
    piece->out_len = 0;
    piece->is_last = at + piece->in_len == decoding->input->bytes;
    ok = input_read(decoding->input, piece->in, at, piece->in_len, decoding->progress, diag) &&
         convert_samples(&samples, piece, diag) &&
         (!piece->out_len || decoding->put(decoding->context, piece->out, piece->out_len, diag));
    at += piece->in_len;
  } while (ok && !piece->is_last);
  free(piece);
  return ok;
}

#define SWAP_EACH(bits)                                      \
  for (size_t at = 0; at < bytes; at += (bits) / 8) {        \
    uint##bits##_t element;                                  \
    memcpy(&element, (char *)elements + at, sizeof element); \
    element = __builtin_bswap##bits(element);                \
    memcpy((char *)elements + at, &element, sizeof element); \
  }

void decode_swap(void *elements, size_t bytes, size_t element_bytes) {
  if (element_bytes == 2) SWAP_EACH(16)
  if (element_bytes == 4) SWAP_EACH(32)
  if (element_bytes == 8) SWAP_EACH(64)
}
