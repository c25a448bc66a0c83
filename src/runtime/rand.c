/* cuRAND's host API. NVIDIA's own generator for the host makes the numbers, which are then put where the
 * program asked. */
#include "runtime/rand.h"

#include <dlfcn.h>
#include <string.h>

#include "runtime/operands.h"

enum { RAND_NOT_INITIALIZED = 101, RAND_ALLOCATION_FAILED = 102, RAND_LAUNCH_FAILURE = 201 };

typedef struct {
  void *real;
  cudaStream_t stream;
  bool is_on_host;
} Generator;

static void *real_function(const char *name) {
  static void *library;
  if (!library) library = calls_load("libcurand.so.10", "cuRAND");
  return dlsym(library, name);
}

int rand_passed_on(int status) {
  static const struct {
    int status;
    const char *name, *why;
  } STATUSES[] = {
      {RAND_NOT_INITIALIZED, "CURAND_STATUS_NOT_INITIALIZED",
       "the generator was never created, or has been destroyed"},
      {103, "CURAND_STATUS_TYPE_ERROR", "this type of generator cannot do that"},
      {104, "CURAND_STATUS_OUT_OF_RANGE", "an argument is out of range"},
      {105, "CURAND_STATUS_LENGTH_NOT_MULTIPLE",
       "the count must be even for normal numbers, and a multiple of a quasirandom generator's "
       "dimensions"},
  };
  for (size_t i = 0; i < COUNT_OF(STATUSES); i++)
    if (STATUSES[i].status == status)
      return calls_fail_library(status, STATUSES[i].name, "%s", STATUSES[i].why);
  return status ? calls_fail_library(status, "an error", "cuRAND's status is %d", status) : 0;
}

#define GENERATOR_CALL(generator) \
  LOCKED(__func__);               \
  if (!handle_is(generator, HANDLE_GENERATOR)) return rand_passed_on(RAND_NOT_INITIALIZED)
/* NVIDIA's function of the same name and type. */
#define REAL(name) ((__typeof__(name) *)real_function(#name))
#define LIST(...) __VA_ARGS__

EXPORTED int curandCreateGeneratorHost(Generator **generator, int type) {
  LOCKED(__func__);
  Generator *real;
  const int status = REAL(curandCreateGeneratorHost)(&real, type);
  if (!status)
    *(*generator = handle_new(HANDLE_GENERATOR, sizeof **generator)) =
        (Generator){real, .is_on_host = true};
  return rand_passed_on(status);
}

EXPORTED int curandCreateGenerator(Generator **generator, int type) {
  LOCKED(__func__);
  const int status = curandCreateGeneratorHost(generator, type);
  if (!status) (*generator)->is_on_host = false;
  return status;
}

EXPORTED int curandDestroyGenerator(Generator *generator) {
  GENERATOR_CALL(generator);
  handle_end(generator);
  return REAL(curandDestroyGenerator)(generator->real);
}

EXPORTED int curandSetStream(Generator *generator, cudaStream_t stream) {
  GENERATOR_CALL(generator);
  generator->stream = stream;
  return 0;
}

#define SETTER(name, Type)                                     \
  EXPORTED int name(Generator *generator, Type value) {        \
    GENERATOR_CALL(generator);                                 \
    return rand_passed_on(REAL(name)(generator->real, value)); \
  }
SETTER(curandSetPseudoRandomGeneratorSeed, unsigned long long)
SETTER(curandSetGeneratorOffset, unsigned long long)
SETTER(curandSetGeneratorOrdering, int)
SETTER(curandSetQuasiRandomGeneratorDimensions, unsigned)

EXPORTED int curandGenerateSeeds(Generator *generator) {
  GENERATOR_CALL(generator);
  return rand_passed_on(REAL(curandGenerateSeeds)(generator->real));
}

#define QUESTION(name, parameters, arguments)    \
  EXPORTED int name parameters {                 \
    LOCKED(__func__);                            \
    return rand_passed_on(REAL(name) arguments); \
  }
QUESTION(curandGetVersion, (int *out), (out))
QUESTION(curandGetDirectionVectors32, (void **out, int set), (out, set))
QUESTION(curandGetDirectionVectors64, (void **out, int set), (out, set))
QUESTION(curandGetScrambleConstants32, (void **out), (out))
QUESTION(curandGetScrambleConstants64, (void **out), (out))

typedef struct {
  Work work;
  uint64_t address;
  _Alignas(16) uint8_t numbers[];
} Delivery;

static void deliver(const Work *work, const Turn *turn) {
  const Delivery *delivery = (const Delivery *)work;
  const size_t bytes = work->bytes - sizeof *delivery;
  uint8_t *data =
      bytes ? operands_open("its output", delivery->address, bytes, USE_WRITE, work->call, turn)
            : NULL;
  if (!data) return;
  memcpy(data, delivery->numbers, bytes);
  operands_close_written(delivery->address, bytes);
}

static int submit(const Generator *generator, Delivery *delivery, int status) {
  Stream *stream;
  if (status || streams_find(generator->stream, &stream))
    return free(delivery), status ? rand_passed_on(status) : RAND_LAUNCH_FAILURE;
  if (stream->capture)
    calls_refuse("cush does not support cuRAND in a stream that is being captured");
  streams_submit(stream, &delivery->work);
  return 0;
}

#define GENERATE(name, Element, parameters, arguments)                                        \
  EXPORTED int name(Generator *generator, void *out, size_t count LIST parameters) {          \
    GENERATOR_CALL(generator);                                                                \
    if (generator->is_on_host)                                                                \
      return rand_passed_on(REAL(name)(generator->real, out, count LIST arguments));          \
    if (count > DEVICE_BYTES) return rand_passed_on(RAND_ALLOCATION_FAILED);                  \
    Delivery *delivery =                                                                      \
        work_new(sizeof *delivery + count * sizeof(Element), cudaGraphNodeTypeHost, deliver); \
    delivery->address = (uintptr_t)out;                                                       \
    return submit(generator, delivery,                                                        \
                  REAL(name)(generator->real, delivery->numbers, count LIST arguments));      \
  }
GENERATE(curandGenerate, unsigned, (), ())
GENERATE(curandGenerateLongLong, unsigned long long, (), ())
GENERATE(curandGenerateUniform, float, (), ())
GENERATE(curandGenerateUniformDouble, double, (), ())
GENERATE(curandGenerateNormal, float, (, float mean, float deviation), (, mean, deviation))
GENERATE(curandGenerateNormalDouble, double, (, double mean, double deviation), (, mean, deviation))
GENERATE(curandGenerateLogNormal, float, (, float mean, float deviation), (, mean, deviation))
GENERATE(curandGenerateLogNormalDouble, double, (, double mean, double deviation),
         (, mean, deviation))
GENERATE(curandGeneratePoisson, unsigned, (, double lambda), (, lambda))
