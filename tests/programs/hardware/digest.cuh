// These programs print a line for each case, and NAME.txt holds what an H100 printed. Given a folder,
// they also leave each case's bytes there, for finding out why a line differs.
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

static const char *dump_folder;

inline std::string named(const char *format, ...) {
  char name[160];
  va_list args;
  va_start(args, format);
  vsnprintf(name, sizeof name, format, args);
  va_end(args);
  return name;
}

inline void digest(const std::string &name, const void *bytes, size_t count) {
  uint32_t hash = 2166136261u;
  for (size_t i = 0; i < count; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 16777619u;
  printf("%s: %08x\n", name.c_str(), hash);
  FILE *file = dump_folder ? fopen((dump_folder + ("/" + name)).c_str(), "wb") : nullptr;
  if (file) fwrite(bytes, 1, count, file), fclose(file);
}

inline void digest_device(const std::string &name, const void *bytes, size_t count) {
  std::vector<uint8_t> copy(count);
  if (cudaError_t error = cudaGetLastError())
    printf("%s was not launched: %d\n", name.c_str(), error);
  if (cudaError_t error = cudaMemcpy(copy.data(), bytes, count, cudaMemcpyDeviceToHost))
    printf("%s failed with %d\n", name.c_str(), error), exit(1);
  digest(name, copy.data(), count);
}

// Prints a call's status, and clears it.
#define STATUS(...) printf("%s: %d\n", #__VA_ARGS__, (int)(__VA_ARGS__)), cudaGetLastError()

inline uint32_t draw(uint32_t below) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)(state >> 32) % below;
}
