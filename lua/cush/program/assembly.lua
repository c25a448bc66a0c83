--- Turns a program's PTX into what NVIDIA's runtime loads, for src/runtime/gpu/modules.c.
local core = require("cush.core")
local flags = require("cush.cuda.flags")
local plan = require("cush.nvcc.plan")
local system = require("cush.base.system")

local assembly = {}

--- Those of nvcc's options that count for ptxas, as it spells them.
---@param recipe cush.Recipe
---@return string[]
local function options_of(recipe)
  local given, options = {}, {}
  for i, flag in ipairs(recipe.flags) do given[i] = plan.reveal(flag) end
  for _, flag in ipairs(flags.read(given, false, "nvcc")) do
    local registers, fusing = flag:match("^%-%-?(maxrregcount=.*)"), flag:match("^%-%-?(fmad=.*)")
    local own = flag:match("^%-Xptxas=(.*)") or (registers or fusing) and "--" .. (registers or fusing)
    options[#options + 1] = own or (flag == "-G" or flag == "--device-debug") and "-O0" or nil
  end
  return options
end

---@param name string
---@return string
local function tool(name) return (plan.nvcc():gsub("nvcc$", name)) end

--- The compiler writes a quote in a file's name as \", but to ptxas that ends the string.
---@param ptx string
---@return string
local function with_safe_names(ptx)
  return (ptx:gsub("%f[^\n]%s*%.file%s[^\n]*", function(line) return (line:gsub("\\.", { ['\\"'] = "\\042" })) end))
end

--- Kernels that launch kernels are linked with CUDA's runtime for the device.
---@param ptx string
---@param arch string
---@param options string[]
---@return string
local function make(ptx, arch, options)
  local _ <close>, folder = system.temporary_folder()
  local source, object, linked, fatbin = folder .. "/a.ptx", folder .. "/a.o", folder .. "/b.cubin", folder .. "/fatbin"
  local needs_runtime = ptx:find("%.extern%s+%.func[^;]-%f[%w_]_*cuda%u") ~= nil
  system.write(source, with_safe_names(ptx))
  local ok, log = system.run({
    words = system.extend({ tool("ptxas"), "-v", "--split-compile=0", "-arch=sm_" .. arch, source, "-o", object },
      options, needs_runtime and { "-c" } or {}),
  })
  local complaint = log
  if ok and needs_runtime then
    local libraries = "-L" .. core.toolkit().nvrtc:match("^(.*)/")
    ok, complaint = system.run({
      words = { tool("nvlink"), "-arch=sm_" .. arch, object, "-o", linked, libraries, "-lcudadevrt" },
    })
  end
  if ok then
    local image = ("--image3=kind=elf,sm=%s,file=%s"):format(arch, needs_runtime and linked or object)
    ok, complaint = system.run({ words = { tool("fatbinary"), "-64", "--create=" .. fatbin, image } })
  end
  return ok and log .. "\0" .. system.read(fatbin) or complaint
end

--- Returns what ptxas said, a zero byte and the fatbin; or only why there is none.
---@param ptx string
---@param recipe cush.Recipe
---@param gpu_arch integer
---@return string
function assembly.load(ptx, recipe, gpu_arch)
  local arch, options = gpu_arch .. (ptx:match("\n%.target%s+sm_%d+([af]?)") or ""), options_of(recipe)
  local key = table.concat({ "fatbin", core.stamp(tool("ptxas")), arch, system.encode(options), ptx }, "\n")
  local answer = core.cache_get(key)
  if answer then return answer end
  answer = make(ptx, arch, options)
  if answer:find("\0", 1, true) then core.cache_put(key, answer) end
  return answer
end

return assembly
