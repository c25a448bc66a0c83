--- Textures, surfaces and tensor maps: other ways for a kernel to reach a buffer.
local args = require("cush.base.args")
local core = require("cush.core")
local dtypes = require("cush.base.dtypes")

local descriptors = {}

--- A kernel's argument that stands for a buffer. The kernel sees the buffer as it is at each launch.
---@class cush.Descriptor
---@field kind "texture"|"surface"|"tensor map"
---@field buffer cush.Buffer

---@class cush.SurfaceOptions
---@field channels? 1|2|4 with 2 or 4, the last axis holds a texel's
---@field layered? boolean the first axis counts layers
---@field cubemap? boolean the first axis counts faces, six to a layer

---@class cush.TextureOptions: cush.SurfaceOptions
---@field filter? "point"|"linear"
---@field address? string|string[] "clamp", "border", "wrap" or "mirror"; a list has one for x, y and z
---@field normalized? boolean coordinates run from 0 to 1
---@field read? "element"|"normalized" with the second, integers of 8 or 16 bits are read as floats of up to 1
---@field border? number|number[] the value outside, or one for each channel

---@class cush.TensorMapOptions
---@field box integer|integer[] the shape that one copy moves
---@field swizzle? 0|32|64|128 bytes
---@field fill? "zero"|"nan" what a load gives outside the buffer
---@field steps? integer|integer[] a copy takes every so many along each axis

core.Descriptor.noun = "a texture, a surface or a tensor map"

core.Descriptor.__index = function(self, key)
  return (key == "kind" or key == "buffer") and core.fields_of(self).shown[key] or nil
end

core.Descriptor.__tostring = function(self)
  local b = self.buffer
  if core.unusable(b) then return ("%s of a buffer that is gone"):format(self.kind) end
  return ("%s of %s[%s]"):format(self.kind, b.dtype, table.concat(b.shape, ", "))
end

---@param make fun(b: cush.Buffer, fields: table): cush.Descriptor?, string?
---@param kind string
---@param b cush.Buffer
---@param fields table
---@return cush.Descriptor
local function finish(make, kind, b, fields)
  fields.shown = { kind = kind, buffer = b }
  local made, reason = make(b, fields)
  if not made then args.fail("%s: %s", kind:gsub(" ", "_"), reason) end
  return made --[[@as cush.Descriptor]]
end

--- CUDA lists the innermost axis first.
---@param shape integer[]
---@return integer[]
local function reversed(shape)
  local list = {}
  for i = #shape, 1, -1 do list[#list + 1] = shape[i] end
  return list
end

--- These tables have CUDA's numbers.
local TEXEL_KINDS = { i = 0, u = 1, f = 2 }
local EDGES = { wrap = 0, clamp = 1, mirror = 2, border = 3 }
local TENSOR_TYPES = {
  u8 = 0, i8 = 0, char = 0, u16 = 1, i16 = 1, u32 = 2, i32 = 3, u64 = 4, i64 = 5, f16 = 6, f32 = 7, f64 = 8, bf16 = 9,
}
local SWIZZLES = { [0] = 0, [32] = 1, [64] = 2, [128] = 3 }

---@param b cush.Buffer
---@param options cush.SurfaceOptions
---@param operation string
---@return table fields
local function image_of(b, options, operation)
  local dtype, sizes = dtypes.of(b), reversed(b.shape)
  if dtype.bytes > 4 or dtype.name == "bf16" then
    args.fail("%s: no texel holds %s; convert the buffer with :astype, or see its bits with :view", operation,
      dtype.name)
  end
  local channels = args.integer_or(options.channels, 1, operation .. ": channels", 1, 4)
  if channels > 1 and table.remove(sizes, 1) ~= channels then
    args.fail("%s: with %d channels, the last axis must have that many; the shape is {%s}", operation, channels,
      table.concat(b.shape, ", "))
  end
  local is_layered = args.flag(options.layered, operation .. ": layered")
  local is_cube = args.flag(options.cubemap, operation .. ": cubemap")
  local least = is_cube and 3 or is_layered and 2 or 1
  if b.count == 0 or #sizes < least or #sizes > 3 then
    args.fail("%s: the buffer needs %s axes of texels, and none may be empty; the shape is {%s}", operation,
      least == 3 and "3" or least .. " to 3", table.concat(b.shape, ", "))
  end
  if is_layered and #sizes == 2 then table.insert(sizes, 2, 0) end
  return { sizes = sizes, kind = TEXEL_KINDS[dtype.kind], bits = 8 * dtype.bytes, channels = channels,
    is_layered = is_layered, is_cube = is_cube }
end

--- One value for all, or a list of up to `count`, in which the last serves for the rest.
---@param value any
---@param count integer
---@param subject string
---@param check fun(value: any): any
---@return any[]
local function spread(value, count, subject, check)
  local given, list = args.is_plain_table(value) and value or { value }, {}
  if #given > count then args.fail("%s takes at most %d values; got %d", subject, count, #given) end
  for i = 1, count do list[i] = check(given[math.min(i, #given)]) end
  return list
end

--- Returns an argument for a `cudaTextureObject_t`. The buffer's last axis is x. One with a single axis serves
--- both `tex1D` and `tex1Dfetch`.
---
---     k = gpu.kernel[[__global__ void between(float *out, cudaTextureObject_t t) { *out = tex1D<float>(t, 1.25f); }]]
---     out = gpu.empty(1)
---     k{1, 1}(out, gpu.texture({10.0, 20.0}, {filter = "linear"}))
---     out[0]  --> 17.5
---@param b cush.Buffer|table
---@param options? cush.TextureOptions
---@return cush.Descriptor
function descriptors.texture(b, options)
  b = args.buffer(b, "texture: the first argument")
  options = args.options(options, "texture",
    { "filter", "address", "normalized", "read", "border", "channels", "layered", "cubemap" })
  local fields = image_of(b, options, "texture")
  fields.filters = args.choice(options.filter, "texture: filter", { "point", "linear" }) == "linear"
  fields.gives_unit_values = args.choice(options.read, "texture: read", { "element", "normalized" }) == "normalized"
  fields.has_unit_coordinates = args.flag(options.normalized, "texture: normalized")
  fields.edges = spread(options.address, 3, "texture: address", function(name)
    return EDGES[args.choice(name, "texture: address", { "clamp", "border", "wrap", "mirror" })]
  end)
  fields.border = spread(options.border or 0, 4, "texture: border", function(value)
    return args.finite(value, "texture: border")
  end)
  -- A GPU would blend a line with the border above it.
  if (fields.sizes[2] or 0) == 0 then fields.edges[2] = EDGES.clamp end
  return finish(core.texture, "texture", b, fields)
end

--- Returns an argument for a `cudaSurfaceObject_t`. What the kernel writes is in the buffer afterwards.
---
---     k = gpu.kernel[[__global__ void mark(cudaSurfaceObject_t s) { surf2Dwrite(7, s, 2 * sizeof(int), 1); }]]
---     image = gpu.zeros({2, 3}, "i32")
---     k{1, 1}(gpu.surface(image))
---     image[1][2]  --> 7
---@param b cush.Buffer
---@param options? cush.SurfaceOptions
---@return cush.Descriptor
function descriptors.surface(b, options)
  b = args.buffer(b, "surface: the first argument")
  local fields = image_of(b, args.options(options, "surface", { "channels", "layered", "cubemap" }), "surface")
  fields.is_surface = true
  return finish(core.texture, "surface", b, fields)
end

---@param value any
---@param name string
---@param axes integer
---@return integer[]
local function along_axes(value, name, axes)
  local sizes = args.shape(value, "tensor_map: " .. name, 1)
  if #sizes ~= axes then
    args.fail("tensor_map: %s needs a size for each of the buffer's %d axes; got %d", name, axes, #sizes)
  end
  return reversed(sizes)
end

--- Returns an argument for a `const __grid_constant__ CUtensorMap`, or for a pointer to one. `box` is in the
--- order of the buffer's shape, while a copy's coordinates in the kernel start with the last axis.
---
---     print(gpu.tensor_map(gpu.zeros({256, 512}, "f16"), {box = {128, 64}, swizzle = 128}))
---@param b cush.Buffer
---@param options cush.TensorMapOptions
---@return cush.Descriptor
function descriptors.tensor_map(b, options)
  b = args.buffer(b, "tensor_map: the first argument")
  options = args.options(options, "tensor_map", { "box", "swizzle", "fill", "steps" })
  if options.box == nil then args.fail("tensor_map: give the shape that one copy moves, as in {box = {64, 32}}") end
  local sizes = reversed(b.shape)
  local fields = {
    axes = #sizes, type = TENSOR_TYPES[b.dtype], sizes = sizes, box = along_axes(options.box, "box", #sizes),
    steps = options.steps == nil and 1 or along_axes(options.steps, "steps", #sizes), strides_bytes = {},
    swizzle = SWIZZLES[options.swizzle or 0]
      or args.fail("tensor_map: swizzle must be 0, 32, 64 or 128 bytes; got %s", args.describe(options.swizzle)),
    fills_nan = args.choice(options.fill, "tensor_map: fill", { "zero", "nan" }) == "nan",
  }
  for i, size in ipairs(sizes) do
    fields.strides_bytes[i] = size * (fields.strides_bytes[i - 1] or dtypes.of(b).bytes)
  end
  return finish(core.tensor_map, "tensor map", b, fields)
end

return descriptors
