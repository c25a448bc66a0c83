/* The hooks of copies and of libraries' routines. One that would pass the end of an array is cut short or
 * left out, as it is in the simulator. */
#include <string.h>

#include "runtime/blas.h"
#include "runtime/copies.h"
#include "runtime/gpu/calling.h"
#include "runtime/rand.h"

/* The route's `argument` is the count of bytes, if the copy has one. */
int transfers_copy(Forwarded *call) {
  TRY(forward_check(call));
  const size_t harmless_bytes = forward_harmless_bytes();
  if (harmless_bytes != SIZE_MAX && !call->route->argument) return cudaSuccess;
  if (harmless_bytes != SIZE_MAX) call->arguments.words[call->route->argument] = harmless_bytes;
  return forward_real(call);
}

/* The route's `argument` is the pointer, which its pitch follows. Both ways, the size is in the same place. */
int transfers_array(Forwarded *call) {
  const int at = call->route->argument;
  copies_check_end(
      (Layout){ARGUMENT(call, uintptr_t, at), ARGUMENT(call, size_t, at + 1), 0},
      (struct cudaExtent){ARGUMENT(call, size_t, 5), call->arguments.stack.words[0], 1}, at == 0);
  return forward_harmless_bytes() == SIZE_MAX ? forward_real(call) : cudaSuccess;
}

/* The checks need a handle of this library's, which is set as the real one is. */
static int check_routine(const Forwarded *call) {
  static Blas *stand_in;
  static int (*get_mode)(void *, int *);
  if (!stand_in)
    stand_in = handle_new(HANDLE_BLAS, sizeof *stand_in),
    get_mode = nvidia_function("cublasGetPointerMode_v2");
  if (get_mode(ARGUMENT(call, void *, 0), &stand_in->scalars_are_on_device)) return BLAS_SUCCESS;
  Forwarded own = *call;
  own.arguments.words[0] = (uintptr_t)stand_in;
  return forward_check(&own);
}

int transfers_blas(Forwarded *call) {
  const Span name = span_of(call->route->name + strlen("cublas"));
  const bool is_setting = span_starts(name, "Set") || span_starts(name, "Get"),
             is_copy =
                 is_setting && (strstr(name.text, "etVector") || strstr(name.text, "etMatrix"));
  if (is_copy)
    TRY(forward_check(call));
  else if (!is_setting && !strstr(name.text, "Create") && !strstr(name.text, "Destroy"))
    TRY(check_routine(call));
  if (forward_harmless_bytes() != SIZE_MAX) return BLAS_SUCCESS;
  const int status = (int)forward_unlocked(call).word;
  return status ? blas_fail(status, "%s", cublasGetStatusString(status)) : status;
}

int transfers_rand(Forwarded *call) {
  static Map is_on_host;
  const char *name = call->route->name;
  if (span_starts(span_of(name), "curandGenerate") && !strstr(name, "Seeds") &&
      !map_get(&is_on_host, (Span){0}, ARGUMENT(call, uintptr_t, 0))) {
    const size_t element_bytes = strstr(name, "Double") || strstr(name, "LongLong") ? 8 : 4,
                 count = ARGUMENT(call, size_t, 2);
    if (count && !operands_fit("its output", ARGUMENT(call, uintptr_t, 1), count * element_bytes,
                               USE_WRITE, calls_current()))
      return 0;
  }
  const int status = (int)forward_unlocked(call).word;
  if (!status && span_starts(span_of(name), "curandCreateGenerator"))
    map_set(&is_on_host, (Span){0}, *ARGUMENT(call, uintptr_t *, 0), strstr(name, "Host") != NULL);
  return rand_passed_on(status);
}
