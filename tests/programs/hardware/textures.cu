// Textures and surfaces in every shape, format and mode.
#include <cuda_fp16.h>

#include <cmath>
#include <cstring>

#include "digest.cuh"

enum Shape { LINE, PLANE, VOLUME, LINES, PLANES, CUBE, CUBES, LINEAR, PITCHED, GATHER, LOD, GRAD };
const char *const SHAPES[] = {"1d",    "2d",     "3d",      "a1d",    "a2d", "cube",
                              "acube", "linear", "pitched", "gather", "lod", "grad"};
const cudaExtent EXTENTS[] = {{13, 0, 0}, {7, 5, 0},  {5, 4, 3}, {9, 0, 3}, {6, 4, 3},  {4, 4, 6},
                              {4, 4, 12}, {40, 0, 0}, {7, 5, 0}, {7, 5, 0}, {16, 8, 0}, {16, 8, 0}};
const unsigned FLAGS[] = {0,
                          0,
                          0,
                          cudaArrayLayered,
                          cudaArrayLayered,
                          cudaArrayCubemap,
                          cudaArrayCubemap | cudaArrayLayered,
                          0,
                          0,
                          cudaArrayTextureGather,
                          0,
                          0};
const int SAMPLES = 128, LEVELS = 4, PITCH = 128;

template <class T>
__global__ void sample(T *out, cudaTextureObject_t t, Shape shape, const float4 *places) {
  const int i = threadIdx.x, layer = i % 5 - 1;
  const auto [x, y, z, w] = places[i];
  switch (shape) {
    case LINE: out[i] = tex1D<T>(t, x); break;
    case VOLUME: out[i] = tex3D<T>(t, x, y, z); break;
    case LINES: out[i] = tex1DLayered<T>(t, x, layer); break;
    case PLANES: out[i] = tex2DLayered<T>(t, x, y, layer); break;
    case CUBE: out[i] = texCubemap<T>(t, x, y, z); break;
    case CUBES: out[i] = texCubemapLayered<T>(t, x, y, z, layer); break;
    case LINEAR: out[i] = tex1Dfetch<T>(t, i - 9); break;
    case GATHER: out[i] = tex2Dgather<T>(t, x, y, i % 2); break;
    case LOD: out[i] = tex2DLod<T>(t, x, y, w); break;
    case GRAD: out[i] = tex2DGrad<T>(t, x, y, {exp2f(i % 6 - 5), 0}, {0, exp2f(i % 5 - 4)}); break;
    default: out[i] = tex2D<T>(t, x, y);
  }
}

template <int FORM>
__global__ void sample_by_hand(uint4 *out, cudaTextureObject_t t, const float4 *places) {
  const int i = threadIdx.x;
  uint4 &r = out[i];
  if (FORM == 0)
    asm("tex.2d.v4.f32.s32 {%0, %1, %2, %3}, [%4, {%5, %6}];"
        : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
        : "l"(t), "r"(i % 9 - 1), "r"(i % 7 - 1));
  if (FORM == 1)
    asm("tex.2d.v4.f32.f32 {%0, %1, %2, %3}, [%4, {%5, %6}], {-2, 3};"
        : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
        : "l"(t), "f"(places[i].x), "f"(places[i].y));
  if (FORM == 2)
    asm("{ .reg .pred p; tex.2d.v2.f16x2.f32 {%0, %1}|p, [%4, {%5, %6}]; selp.b32 %2, 1, 0, p; "
        "mov.b32 %3, 0; }"
        : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
        : "l"(t), "f"(places[i].x), "f"(places[i].y));
  if (FORM == 3)
    asm("txq.width.b32 %0, [%4]; txq.height.b32 %1, [%4]; mov.b32 %2, 0; mov.b32 %3, 0;"
        : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
        : "l"(t));
}

template <class T, cudaSurfaceBoundaryMode MODE>
__global__ void move(T *out, cudaSurfaceObject_t from, cudaSurfaceObject_t to, Shape shape) {
  const int i = threadIdx.x, x = (i % 16 - 1) * sizeof(T), y = i / 16 - 1, z = i % 5 - 1;
  const int layer = i % 3, face = i % 6;
  // Clamped writes would meet at the edges.
  constexpr auto ZERO = cudaBoundaryModeZero;
  switch (shape) {
    case LINE:
      out[i] = surf1Dread<T>(from, x, MODE);
      if (!y) surf1Dwrite(out[i], to, x, ZERO);
      break;
    case PLANE: surf2Dwrite(out[i] = surf2Dread<T>(from, x, y, MODE), to, x, y, ZERO); break;
    case VOLUME: surf3Dwrite(out[i] = surf3Dread<T>(from, x, y, z, MODE), to, x, y, z, ZERO); break;
    case LINES:
      out[i] = surf1DLayeredread<T>(from, x, y + 1, MODE);
      surf1DLayeredwrite(out[i], to, x, y + 1, ZERO);
      break;
    case PLANES:
      out[i] = surf2DLayeredread<T>(from, x, y, layer, MODE);
      surf2DLayeredwrite(out[i], to, x, y, layer, ZERO);
      break;
    default:
      out[i] = surfCubemapread<T>(from, x, y, face, MODE);
      surfCubemapwrite(out[i], to, x, y, face, ZERO);
  }
}

__global__ void reduce(unsigned *out, cudaSurfaceObject_t s) {
  const int i = threadIdx.x;
  asm volatile("sured.b.add.2d.u32.zero [%0, {%1, 0}], %2;" ::"l"(s), "r"(i % 9 * 4), "r"(i));
  asm volatile("sured.b.max.2d.s32.clamp [%0, {%1, 1}], %2;" ::"l"(s), "r"(i % 9 * 4),
               "r"(i << 24));
  asm volatile("sured.b.or.2d.b32.trap [%0, {%1, 2}], %2;" ::"l"(s), "r"(i % 7 * 4), "r"(i));
  if (!i)
    asm("suq.width.b32 %0, [%2]; suq.height.b32 %1, [%2];" : "=r"(out[0]), "=r"(out[1]) : "l"(s));
}

struct Format {
  const char *name;
  int bits, channels;
  cudaChannelFormatKind kind;
  cudaChannelFormatDesc desc() const {
    return {bits, channels > 1 ? bits : 0, channels > 2 ? bits : 0, channels > 2 ? bits : 0, kind};
  }
  size_t bytes() const { return bits / 8 * channels; }
};
const auto U = cudaChannelFormatKindUnsigned, S = cudaChannelFormatKindSigned,
           F = cudaChannelFormatKindFloat;
const Format FORMATS[] = {{"f32x2", 32, 2, F}, {"f32", 32, 1, F},   {"f32x4", 32, 4, F},
                          {"f16x2", 16, 2, F}, {"u8x4", 8, 4, U},   {"u8", 8, 1, U},
                          {"s8x2", 8, 2, S},   {"u16x2", 16, 2, U}, {"s16", 16, 1, S},
                          {"u32x2", 32, 2, U}, {"s32", 32, 1, S}};

// Floats are small whole numbers, so that filtering them is exact.
std::vector<uint8_t> texels(const Format &format, size_t count) {
  std::vector<uint8_t> bytes(count * format.bytes());
  for (size_t at = 0; at < bytes.size(); at += format.bits / 8) {
    const float number = (int)draw(15) - 4;
    const __half half = number;
    const uint32_t noise = draw(8) ? draw(~0u) : 1u << (format.bits - 1);
    memcpy(&bytes[at],
           format.kind != F    ? (void *)&noise
           : format.bits == 16 ? (void *)&half
                               : &number,
           format.bits / 8);
  }
  return bytes;
}

cudaExtent whole(cudaExtent e) { return {e.width, e.height ?: 1, e.depth ?: 1}; }

void copy(cudaArray_t array, void *host, size_t texel_bytes, cudaExtent e, bool fetches) {
  cudaMemcpy3DParms p = {};
  (fetches ? p.srcArray : p.dstArray) = array;
  (fetches ? p.dstPtr : p.srcPtr) =
      cudaPitchedPtr{host, e.width * texel_bytes, e.width, whole(e).height};
  p.extent = whole(e), p.kind = cudaMemcpyDefault;
  cudaMemcpy3D(&p);
}

void fill(cudaArray_t array, const Format &format, cudaExtent e) {
  copy(array, texels(format, e.width * whole(e).height * whole(e).depth).data(), format.bytes(), e,
       false);
}

cudaResourceDesc resource(Shape shape, const Format &format, unsigned flags = 0) {
  cudaResourceDesc r = {};
  const cudaChannelFormatDesc desc = format.desc();
  const cudaExtent e = EXTENTS[shape];
  if (shape == LINEAR || shape == PITCHED) {
    void *memory;
    cudaMalloc(&memory, 5 * PITCH);
    cudaMemcpy(memory, texels(format, 5 * PITCH).data(), 5 * PITCH, cudaMemcpyDefault);
    r.resType = shape == LINEAR ? cudaResourceTypeLinear : cudaResourceTypePitch2D;
    if (shape == LINEAR) r.res.linear = {memory, desc, e.width * format.bytes()};
    if (shape == PITCHED) r.res.pitch2D = {memory, desc, e.width, e.height, PITCH};
  } else if (shape >= LOD) {
    r.resType = cudaResourceTypeMipmappedArray;
    cudaMallocMipmappedArray(&r.res.mipmap.mipmap, &desc, e, LEVELS);
    for (int i = 0; i < LEVELS; i++) {
      cudaArray_t level;
      cudaGetMipmappedArrayLevel(&level, r.res.mipmap.mipmap, i);
      fill(level, format, {e.width >> i, e.height >> i, 0});
    }
  } else {
    cudaMalloc3DArray(&r.res.array.array, &desc, e, FLAGS[shape] | flags);
    fill(r.res.array.array, format, e);
  }
  return r;
}

void release(const cudaResourceDesc &r) {
  if (r.resType == cudaResourceTypeArray)
    cudaFreeArray(r.res.array.array);
  else if (r.resType == cudaResourceTypeMipmappedArray)
    cudaFreeMipmappedArray(r.res.mipmap.mipmap);
  else
    cudaFree(r.res.linear.devPtr);
}

float4 *places;
uint4 *results;

void choose_places(Shape shape, bool is_normalized) {
  const float ODD[] = {NAN, INFINITY, -INFINITY, 1e9f, -1e9f, -0.0f, -1e-9f, 1};
  const cudaExtent e = whole(EXTENTS[shape]);
  const size_t sizes[] = {e.width, e.height, e.depth};
  float values[SAMPLES][4];
  for (int i = 0; i < SAMPLES; i++) {
    for (int axis = 0; axis < 3; axis++) {
      const int size = sizes[axis], grain = i % 4 ? 4096 : 2;
      const float at = i % 3 ? (float)draw(size * grain) / grain
                             : (float)draw(4 * size * grain) / grain - 1.5f * size;
      values[i][axis] = shape == CUBE || shape == CUBES ? draw(2000) / 999.0f - 1
                        : i < 8 && axis == 0            ? ODD[i]
                        : is_normalized                 ? at / size
                                                        : at;
    }
    values[i][3] = draw(80) / 16.0f - 1;
  }
  cudaMemcpy(places, values, sizeof values, cudaMemcpyDefault);
}

void try_texture(Shape shape, const Format &format, cudaTextureDesc desc, const char *more = "") {
  const cudaResourceDesc r = resource(shape, format);
  const std::string name =
      named("%s %s address %d%d filter %d normalized %d read %d%s", SHAPES[shape], format.name,
            desc.addressMode[0], desc.addressMode[1], desc.filterMode, desc.normalizedCoords,
            desc.readMode, more);
  cudaTextureObject_t t;
  choose_places(shape, desc.normalizedCoords);
  if (cudaError_t error = cudaCreateTextureObject(&t, &r, &desc, nullptr)) {
    printf("%s: error %d\n", name.c_str(), error), cudaGetLastError();
    return release(r);
  }
  const decltype(&sample_by_hand<0>) BY_HAND[] = {sample_by_hand<0>, sample_by_hand<1>,
                                                  sample_by_hand<2>, sample_by_hand<3>};
  if (int form; sscanf(more, " by hand %d", &form) == 1)
    BY_HAND[form]<<<1, SAMPLES>>>(results, t, places);
  else if (format.kind == F || desc.readMode)
    sample<<<1, SAMPLES>>>((float4 *)results, t, shape, places);
  else if (format.kind == S)
    sample<<<1, SAMPLES>>>((int4 *)results, t, shape, places);
  else
    sample<<<1, SAMPLES>>>(results, t, shape, places);
  digest_device(name, results, SAMPLES * sizeof *results);
  cudaDestroyTextureObject(t);
  release(r);
}

cudaTextureDesc sampler(int address, int filter, bool is_normalized, int read = 0) {
  cudaTextureDesc desc = {};
  for (int axis = 0; axis < 3; axis++) desc.addressMode[axis] = (cudaTextureAddressMode)address;
  desc.filterMode = desc.mipmapFilterMode = (cudaTextureFilterMode)filter;
  desc.normalizedCoords = is_normalized;
  desc.readMode = (cudaTextureReadMode)read;
  desc.maxMipmapLevelClamp = LEVELS - 1;
  return desc;
}

void try_textures() {
  for (int shape = 0; shape <= GRAD; shape++)
    for (int mode = 0; mode < 16; mode++)
      try_texture((Shape)shape, FORMATS[0], sampler(mode % 4, mode / 4 % 2, mode / 8));
  for (const Format &format : FORMATS)
    for (Shape shape : {LINE, PLANE, VOLUME, LINEAR})
      // Filtered signed bytes may be a last bit off.
      for (int mode = 0; mode < 4 - (format.kind == S && format.bits == 8); mode++)
        try_texture(shape, format, sampler(cudaAddressModeBorder, mode % 2, false, mode / 2),
                    " of formats");
  for (int filter = 0; filter < 2; filter++) {
    cudaTextureDesc desc = sampler(cudaAddressModeBorder, filter, true);
    desc.addressMode[1] = cudaAddressModeMirror;
    desc.borderColor[0] = 0.25f, desc.borderColor[1] = -2, desc.borderColor[3] = 9;
    try_texture(PLANE, FORMATS[0], desc, " coloured");
    desc.readMode = cudaReadModeNormalizedFloat;
    try_texture(PLANE, FORMATS[4], desc, " coloured");
    desc = sampler(cudaAddressModeClamp, filter, true);
    desc.seamlessCubemap = 1;
    if (!filter) try_texture(CUBE, FORMATS[0], desc, " seamless");
    desc = sampler(cudaAddressModeWrap, 1, true);
    desc.mipmapFilterMode = (cudaTextureFilterMode)filter;
    desc.mipmapLevelBias = 0.25f, desc.minMipmapLevelClamp = 0.5f, desc.maxMipmapLevelClamp = 2;
    try_texture(LOD, FORMATS[0], desc, filter ? " biased between levels" : " biased");
    for (const char *form : {" by hand 0", " by hand 1", " by hand 2", " by hand 3"})
      try_texture(PLANE, FORMATS[2], sampler(cudaAddressModeClamp, filter, false), form);
  }
}

template <class T>
void try_surface(const Format &format) {
  for (int shape = 0; shape <= CUBE; shape++) {
    cudaResourceDesc r[2];
    cudaSurfaceObject_t s[2];
    for (int i = 0; i < 2; i++)
      cudaCreateSurfaceObject(&s[i],
                              &(r[i] = resource((Shape)shape, format, cudaArraySurfaceLoadStore)));
    const std::string name = named("surface %s %s", SHAPES[shape], format.name);
    move<T, cudaBoundaryModeClamp><<<1, SAMPLES>>>((T *)results, s[0], s[1], (Shape)shape);
    digest_device(name + " clamped", results, SAMPLES * sizeof(T));
    move<T, cudaBoundaryModeZero><<<1, SAMPLES>>>((T *)results, s[0], s[1], (Shape)shape);
    digest_device(name + " zeroed", results, SAMPLES * sizeof(T));
    if (shape == PLANE && sizeof(T) == 4) {
      reduce<<<1, SAMPLES>>>(&results->x, s[1]);
      digest_device(name + " sizes", results, 8);
    }
    const cudaExtent e = whole(EXTENTS[shape]);
    std::vector<T> written(e.width * e.height * e.depth);
    copy(r[1].res.array.array, written.data(), sizeof(T), e, true);
    digest(name + " written", written.data(), written.size() * sizeof(T));
    for (int i = 0; i < 2; i++) cudaDestroySurfaceObject(s[i]), release(r[i]);
  }
}

#pragma nv_diag_suppress 1444
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
void try_copies() {
  const cudaChannelFormatDesc desc = cudaCreateChannelDesc<short>();
  cudaArray_t a, b;
  short host[5][7];
  for (int i = 0; i < 35; i++) host[i / 7][i % 7] = i;
  cudaMallocArray(&a, &desc, 7, 5), cudaMallocArray(&b, &desc, 7, 5);
  STATUS(cudaMemcpyToArray(a, 0, 0, host, sizeof host, cudaMemcpyHostToDevice));
  STATUS(cudaMemcpyArrayToArray(b, 0, 0, a, 0, 0, sizeof host));
  STATUS(cudaMemcpyToArray(b, 4, 1, host, 20, cudaMemcpyHostToDevice));
  STATUS(cudaMemcpy2DArrayToArray(b, 2, 3, a, 6, 1, 8, 2));
  STATUS(cudaMemcpy2DToArrayAsync(b, 10, 0, host[4], 14, 4, 1, cudaMemcpyHostToDevice));
  STATUS(cudaMemcpy2DFromArray(host, 14, b, 0, 0, 14, 5, cudaMemcpyDeviceToHost));
  STATUS(cudaMemcpyFromArray(host, a, 2, 2, 16, cudaMemcpyDeviceToHost));
  digest("copies", host, sizeof host);
  STATUS(cudaMemcpy2DToArray(a, 2, 0, host, 14, 14, 5, cudaMemcpyHostToDevice));
  STATUS(cudaMemcpy2DToArray(a, 0, 1, host, 14, 14, 5, cudaMemcpyHostToDevice));
  STATUS(cudaMemcpy2DToArray(a, 0, 0, host, 12, 14, 5, cudaMemcpyHostToDevice));
  STATUS(cudaMemcpy2DToArray(a, 0, 0, host, 14, 14, 5, cudaMemcpyDeviceToHost));
  STATUS(cudaMemcpyToArray(a, 0, 1, host, sizeof host, cudaMemcpyHostToDevice));
  cudaChannelFormatDesc told;
  cudaExtent e;
  unsigned flags;
  STATUS(cudaArrayGetInfo(&told, &e, &flags, a));
  printf("%d %d %d, %zu %zu %zu, %u\n", told.x, told.y, told.f, e.width, e.height, e.depth, flags);
  cudaFreeArray(a), cudaFreeArray(b);
}

void try_errors() {
  const cudaChannelFormatDesc one = FORMATS[1].desc(), three = {8, 8, 8, 0, U},
                              uneven = {8, 16, 0, 0, U}, wide = {64, 0, 0, 0, F};
  cudaArray_t a;
  STATUS(cudaMallocArray(&a, &three, 4, 4));
  STATUS(cudaMallocArray(&a, &uneven, 4, 4));
  STATUS(cudaMallocArray(&a, &wide, 4, 4));
  STATUS(cudaMallocArray(&a, &one, 0, 4));
  STATUS(cudaMallocArray(&a, &one, 131073, 1));
  STATUS(cudaMallocArray(&a, &one, 4, 65537));
  STATUS(cudaMalloc3DArray(&a, &one, {4, 0, 4}));
  STATUS(cudaMalloc3DArray(&a, &one, {4, 4, 0}, cudaArrayLayered));
  STATUS(cudaMalloc3DArray(&a, &one, {4, 4, 2049}, cudaArrayLayered));
  STATUS(cudaMalloc3DArray(&a, &one, {4, 5, 6}, cudaArrayCubemap));
  STATUS(cudaMalloc3DArray(&a, &one, {4, 4, 12}, cudaArrayCubemap));
  STATUS(cudaFreeArray(nullptr));
  STATUS(cudaDestroyTextureObject(0));
  STATUS(cudaDestroySurfaceObject(0));
  cudaTextureObject_t t;
  const cudaTextureDesc desc = sampler(cudaAddressModeClamp, 0, false);
  cudaResourceDesc plain = resource(PLANE, FORMATS[1]), linear = resource(LINEAR, FORMATS[1]),
                   pitched = resource(PITCHED, FORMATS[1]);
  STATUS(cudaCreateSurfaceObject(&t, &plain));
  STATUS(cudaCreateSurfaceObject(&t, &linear));
  for (int shift : {4, 256, 512}) {
    cudaResourceDesc moved = linear;
    moved.res.linear.devPtr = (char *)linear.res.linear.devPtr + shift,
    moved.res.linear.sizeInBytes = 16;
    STATUS(cudaCreateTextureObject(&t, &moved, &desc, nullptr));
  }
  for (int pitch : {16, 28, 32, 48}) {
    cudaResourceDesc narrow = pitched;
    narrow.res.pitch2D.pitchInBytes = pitch;
    STATUS(cudaCreateTextureObject(&t, &narrow, &desc, nullptr));
  }
  cudaResourceDesc longer = linear, empty = linear, told;
  longer.res.linear.sizeInBytes = 1024, empty.res.linear.sizeInBytes = 0;
  STATUS(cudaCreateTextureObject(&t, &longer, &desc, nullptr));
  STATUS(cudaCreateTextureObject(&t, &empty, &desc, nullptr));
  STATUS(cudaCreateTextureObject(&t, &pitched, &desc, nullptr));
  STATUS(cudaGetTextureObjectResourceDesc(&told, t));
  printf("%d %zu\n", told.resType, told.res.pitch2D.width);
  release(plain), release(linear), release(pitched);
}

int main(int argc, char **argv) {
  dump_folder = argv[1];
  cudaMalloc(&places, SAMPLES * sizeof *places);
  cudaMalloc(&results, SAMPLES * sizeof *results);
  try_textures();
  try_surface<unsigned char>(FORMATS[5]);
  try_surface<short>(FORMATS[8]);
  try_surface<int>(FORMATS[10]);
  try_surface<uchar4>(FORMATS[4]);
  try_surface<uint2>(FORMATS[9]);
  try_surface<float4>(FORMATS[2]);
  try_copies();
  try_errors();
}
