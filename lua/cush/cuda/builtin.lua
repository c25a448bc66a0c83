--- Compiles the kernels under kernels/ for the types at hand, and remembers them.
local compile = require("cush.cuda.compile")
local core = require("cush.core")
local kernel = require("cush.cuda.kernel")

local builtin = {}

local THREADS = 256

--- At this many kernels, all are forgotten. The disk cache still has them.
local MAX_KERNELS = 512
--- A tree with a level for each parameter, since joining them into a key takes as long as a launch.
local known, known_count, KERNEL = {}, 0, {}

---@param node table
---@param key any
---@return table
local function child(node, key)
  node[key] = node[key] or {}
  return node[key]
end

--- Returns one instance of a template. Each parameter is a dtype, a number, a boolean or C++.
---@param file string under kernels/
---@param name string
---@param parameters (cush.Dtype|string|integer|boolean)[]
---@param appendix? string source to follow the file's, such as the user's expression
---@param is_guarded? boolean it is checked as a user's kernel is
---@return cush.Kernel
function builtin.kernel(file, name, parameters, appendix, is_guarded)
  if known_count == MAX_KERNELS then known, known_count = {}, 0 end
  local node = child(child(known, appendix or ""), name)
  for i = 1, #parameters do node = child(node, parameters[i]) end
  if node[KERNEL] then return node[KERNEL] end

  local texts = {}
  for i, parameter in ipairs(parameters) do
    texts[i] = type(parameter) == "table" and parameter.ctype or tostring(parameter)
  end
  local instance = ("%s<%s>"):format(name, table.concat(texts, ", "))
  local particular = instance .. (appendix or "")
  local source = ('#line 1 "/cush/kernels/%s"\n%s%s'):format(file, core.kernel_file(file), appendix or "")
  if particular:find("__nv_bfloat16") then source = "#include <cuda_bf16.h>\n" .. source end
  if particular:find("__half") then source = "#include <cuda_fp16.h>\n" .. source end
  local job = { source = source, flags = { "-default-device" }, instances = { instance } }
  job.is_builtin, job.route = not is_guarded, "lenient"
  known_count = known_count + 1
  node[KERNEL] = kernel.new(compile.unit(job, name:match("pairs$") or name), 1)
  node[KERNEL].name = name
  return node[KERNEL]
end

--- Returns a launch of one-dimensional blocks, one for each `per_block` items.
---@param k cush.Kernel
---@param items integer
---@param per_block? integer a thread's worth for each thread by default
---@param threads? integer
---@param shared_bytes? integer
---@return cush.Launch
function builtin.cover(k, items, per_block, threads, shared_bytes)
  per_block = per_block or THREADS
  local blocks = (items + per_block - 1) // per_block
  return kernel.launch(k, { math.min(blocks, 0xFFFFFFFF), 1, 1 }, { threads or THREADS, 1, 1 }, shared_bytes or 0)
end

--- The elements for a block whose threads each make 16 bytes, `rounds` times.
---@param dtype cush.Dtype|{bytes: integer}
---@param rounds? integer
---@return integer
function builtin.per_block(dtype, rounds) return THREADS * (rounds or 1) * 16 // dtype.bytes end

--- Packs buffers as the pointers of a struct.
---@param ... cush.Buffer
---@return string
function builtin.addresses(...)
  local packed = { ... }
  for i, b in ipairs(packed) do packed[i] = ("<i8"):pack(b.address) --[[@as any]] end
  return table.concat(packed)
end

return builtin
