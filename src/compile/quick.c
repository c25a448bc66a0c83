#include "compile/quick.h"

#include "base/map.h"
#include "compile/includes.h"
#include "compile/standins.h"
#include "source/tokens.h"

/* Both compilers give these the same values. Any other macro may be one of the host's. */
static const char AGREED[] =
    "defined true false __CUDA_ARCH__ __CUDA_ARCH_FEAT* __CUDACC__ __CUDACC_VER_* __cplusplus";

/* Under NVRTC, the toolkit's headers make these `long long`, and not `long`. */
static const char WIDE_TYPES[] =
    "int64_t uint64_t intptr_t uintptr_t intmax_t uintmax_t int_fast* uint_fast* int_least64_t "
    "uint_least64_t";

/* Given a float and an integer, NVRTC computes these in float, and C++ in double. */
static const char PROMOTING[] =
    "atan2 copysign fdim fma fmax fmin fmod hypot nextafter pow remainder remquo";

/* Returns whether it includes one of the toolkit's. */
static bool read_include(const Token *hash, const char *const *flags, size_t flag_count,
                         QuickSurvey *out) {
  const Span quoted = hash[2].text;
  if (hash[2].role != TOKEN_DIRECTIVE || quoted.len < 3 || !strchr("\"<", *quoted.text)) {
    out->has_own_headers = true;
    return false;
  }
  const Span name = {quoted.text + 1, quoted.len - 2};
  out->has_own_headers |= *name.text == '/' || memmem(name.text, name.len, "..", 2) ||
                          includes_exists(flags, flag_count, name, *quoted.text == '"');
  return !standin_is_embedded(name);
}

static bool is_agreed(const Token *hash, const Map *defined) {
  for (const Token *token = hash + 2; token->role == TOKEN_DIRECTIVE; token++)
    if (token_is_name(token) && !token_among(token, AGREED) && map_get(defined, token->text, 0) < 0)
      return false;
  return true;
}

QuickSurvey quick_survey(const char *source, const char *const *flags, size_t flag_count) {
  QuickSurvey survey = {.is_quick = true};
  Map defined = {0};
  for (size_t i = 0; i < flag_count; i++)
    if (span_starts(span_of(flags[i]), "-D"))
      map_set(&defined, (Span){flags[i] + 2, strcspn(flags[i] + 2, "=(")}, 0, 0);
    else
      survey.has_own_headers |= !includes_folder(flags[i]) && strstr(flags[i], "include");
  const Tokens tokens = tokens_read(source);
  bool uses_toolkit = false, has_wide_types = false;
  for (const Token *token = tokens.items; token < tokens.end; token++) {
    if (token_starts_directive(token, "define undef"))
      map_set(&defined, token[2].text, 0, 0);
    else if (token_starts_directive(token, "include* import"))
      uses_toolkit |= read_include(token, flags, flag_count, &survey);
    else if (token_starts_directive(token, "if* elif*"))
      survey.is_quick &= is_agreed(token, &defined);
    else if (token_is_name(token))
      has_wide_types |= token_among(token, WIDE_TYPES);
    survey.is_quick &= !token_is(token, "__has_include") &&
                       !(token_is(token + 1, "(") && token_among(token, PROMOTING));
    survey.is_program |=
        token->role == TOKEN_CODE && ((token_is(token, "main") && token_is(token->next, "(")) ||
                                      !strncmp(token->text.text, "<<<", 3));
  }
  survey.is_quick &=
      !survey.is_program && !survey.has_own_headers && !(uses_toolkit && has_wide_types);
  free(tokens.items);
  map_free(&defined);
  return survey;
}
