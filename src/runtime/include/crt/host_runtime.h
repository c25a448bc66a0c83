/* The code that nvcc writes for each file includes the toolkit's header of this name. This one adds
 * the file's PTX to the object, and has that registered in place of the fatbin. */
#include_next <crt/host_runtime.h>

#ifndef CUSH_EMBED
extern "C" void **__cushRegisterUnit(const char *ptx, const char *recipe, int version,
                                     bool is_relocatable, bool has_thread_streams);

#define CUSH_EMBED(name, path)                                                            \
  __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char name[]
CUSH_EMBED(cush_unit_ptx, CUSH_UNIT ".ptx");
CUSH_EMBED(cush_unit_recipe, CUSH_UNIT ".recipe");
#endif

#undef __cudaRegisterBinary
#define __cudaRegisterBinary(callback)                                                             \
  __cudaFatCubinHandle = __cushRegisterUnit(cush_unit_ptx, cush_unit_recipe, CUSH_VERSION_OF_CUDA, \
                                            CUSH_IS_RELOCATABLE, CUSH_HAS_THREAD_STREAMS);         \
  (callback)(__cudaFatCubinHandle)

/* With -rdc. The runtime links the PTX itself. */
#undef ____cudaRegisterLinkedBinary
#define ____cudaRegisterLinkedBinary __cudaRegisterBinary
