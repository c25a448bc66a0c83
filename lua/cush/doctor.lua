--- cush --doctor: says what this machine has, and how to mend what it lacks.
local core = require("cush.core")
local format = require("cush.base.format")
local gpu = require("cush")
local page = require("cush.base.page")

local doctor = {}

local OLDEST_TOOLKIT = 12080
local GET_TOOLKIT = "Install the CUDA toolkit, 12.8 or later, and set CUDA_HOME to its folder."
--- A header of each part of the toolkit, and the places where it may be.
local HEADERS = {
  { part = "the runtime", "cuda_runtime.h" },
  { part = "16-bit floats", "cuda_fp16.h" },
  { part = "cuRAND", "curand_kernel.h" },
  { part = "libcu++", "cccl/cuda/std/limits", "cuda/std/limits" },
}

--- Its verdict is `note` for what cush works without.
---@alias cush.Examination fun(found: cush.Survey): verdict: "ok"|"note"|"missing", text: string

---@param number integer as CUDA writes versions
---@return string
local function version(number) return ("%d.%d"):format(number // 1000, number % 1000 // 10) end

---@type cush.Examination
local function driver(found)
  local needed = found.runtime_version // 1000
  if found.driver_version == 0 then
    return "note", ("none. To use a GPU, install NVIDIA's driver for CUDA %d or later; in a container, "):format(needed)
      .. "pass the GPU in, as with docker run --gpus all."
  end
  local text = "for CUDA " .. version(found.driver_version)
  if found.driver_version // 1000 >= needed then return "ok", text end
  return "note", ("%s, which is too old. Update it to one for CUDA %d, or build cush with an older toolkit.")
    :format(text, needed)
end

---@type cush.Examination
local function gpus(found)
  if #found.gpus > 0 then return "ok", table.concat(found.gpus, "; ") end
  if found.driver_version == 0 then return "note", "none, so kernels run in the simulator." end
  return "note", ("none (%s), so kernels run in the simulator. See that nvidia-smi lists one, and that "
    .. "CUDA_VISIBLE_DEVICES does not hide it."):format(found.gpu_problem or "the driver lists none")
end

---@type cush.Examination
local function nvrtc(found)
  if not found.nvrtc_version then
    local problem = found.nvrtc_problem .. "."
    return "missing", problem:find("CUDA_HOME") and problem or ("%s %s"):format(problem, GET_TOOLKIT)
  end
  local text = ("%s, %s"):format(version(found.nvrtc_version), found.nvrtc)
  if found.nvrtc_version >= OLDEST_TOOLKIT then return "ok", text end
  return "missing", ("%s, which is too old. %s"):format(text, GET_TOOLKIT)
end

---@type cush.Examination
local function headers(found)
  if not found.include then return "missing", "they come with the CUDA toolkit." end
  local lacking = {}
  for _, header in ipairs(HEADERS) do
    local is_there = false
    for _, path in ipairs(header) do is_there = is_there or core.read_regular_file(found.include .. path) ~= nil end
    lacking[#lacking + 1] = not is_there and ("%s (%s)"):format(header[#header], header.part) or nil
  end
  if #lacking == 0 then return "ok", found.include end
  local listed = table.concat(lacking, ", ")
  return "missing", ("%s lacks %s. Install those parts of the toolkit."):format(found.include, listed)
end

---@type cush.Examination
local function cache(found)
  if found.cache and not found.cache_problem then return "ok", found.cache end
  local problem = found.cache and ("cannot write to %s (%s)"):format(found.cache, found.cache_problem) or "no home"
  return "note", problem .. ", so every run compiles afresh. Set CUSH_CACHE to a folder that you can write to."
end

---@type cush.Examination
local function libdw(found)
  if found.has_libdw then return "ok", "findings name local arrays" end
  return "note", "none, so findings do not name local arrays. Install elfutils' libdw; to build cush, its headers too."
end

local SQUARES = "__global__ void squares(int *out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; } // %x"

---@type cush.Examination
local function trial(found)
  local has_device, device = pcall(gpu.device)
  if not has_device then return "missing", ("%s. With --device sim, cush needs no GPU."):format(device) end
  if not found.nvrtc_version then return "missing", "none can be compiled without NVRTC." end
  local ok, problem = pcall(function()
    local out = gpu.zeros(32, "i32")
    gpu.kernel(SQUARES:format(core.entropy())){ 1, 32 }(out) -- a new source, so that the cache cannot answer
    for i, value in pairs(out) do
      if value ~= i * i then error(("thread %d wrote %d, and not %d"):format(i, value, i * i), 0) end
    end
  end)
  if not ok then return "missing", ("a small one failed: %s"):format(problem) end
  return "ok", "a small one compiled, and ran correctly on " .. format.device(device)
end

local EXAMINATIONS = {
  { "driver", driver }, { "GPU", gpus }, { "NVRTC", nvrtc }, { "headers", headers }, { "libdw", libdw },
  { "cache", cache }, { "kernel", trial },
}
local STYLES = { ok = "good", note = "warning", missing = "error" }

--- Prints the findings, and returns whether cush has all that it needs.
---@param found cush.Survey
---@return boolean
function doctor.run(found)
  local out, rows, is_well = page.new(), {}, true
  for i, examination in ipairs(EXAMINATIONS) do
    local verdict, text = examination[2](found)
    rows[i] = { ("%-8s%s"):format(examination[1], verdict), text, STYLES[verdict] }
    is_well = is_well and verdict ~= "missing"
  end
  out:heading("cush " .. core.version)
  out:rows(rows)
  out:prose(is_well and "cush is ready." or "cush cannot run every kernel until what is missing is mended.")
  out:print()
  return is_well
end

return doctor
