--- Stand-ins for the functions of NVIDIA's libraries that cush's runtime lacks. On a GPU they lead to the real
--- ones, through src/runtime/gpu/forward.c. In the simulator a program that calls one is stopped with its name.
local core = require("cush.core")
local library = require("cush.program.library")
local system = require("cush.base.system")

local stubs = {}

--- With the prefix of each one's functions.
local LIBRARIES = {
  cublas = "cublas", cublasLt = "cublas", curand = "curand", cufft = "cufft", cufftw = "cufft", cusparse = "cusparse",
  cusolver = "cusolver", cudnn = "cudnn", nccl = "nccl", nvrtc = "nvrtc", nvjpeg = "nvjpeg", nvJitLink = "nvJitLink",
  cutensor = "cutensor", ["nvidia-ml"] = "nvml", cuda = "cu", cudart = "cuda", cudadevrt = "cuda", culibos = "culibos",
}
local PREFIXES = { npp = true, nppi = true, npps = true }
for _, prefix in pairs(LIBRARIES) do PREFIXES[prefix] = true end

--- Users name their own functions like these too.
local HEADERS = {
  cu = { "cuda.h" }, cuda = { "cuda_runtime_api.h", "cuda_gl_interop.h", "cuda_egl_interop.h", "cuda_vdpau_interop.h" },
}

--- Whether a word of the linker's command names one of NVIDIA's libraries.
---@param word string
---@return boolean
function stubs.is_replaced(word)
  local name = word:match("^%-l(.+)") or word:match("%f[^/\0]lib([%w_-]+)%.a$")
    or word:match("%f[^/\0]lib([%w_-]+)%.so[%d.]*$")
  return name ~= nil and (LIBRARIES[name:gsub("_static$", "")] ~= nil or name:find("^npp%l+$") ~= nil)
end

---@param symbol string
---@return boolean
local function is_nvidias(symbol)
  local prefix = symbol:match("^(%l+)%u") or ""
  for _, header in ipairs(HEADERS[prefix] or {}) do
    local text = system.read(core.toolkit().include .. header) or ""
    if text:find(symbol:gsub("_pt[sd][sz]$", ""):gsub("_v%d$", "") .. "%f[%W]") then return true end
  end
  return PREFIXES[prefix] and not HEADERS[prefix] or false
end

---@param words string[] nm's options and files
---@return string[]
local function symbols_of(words)
  local symbols = {}
  local _, listing = system.run({ words = system.extend({ "nm", "-P" }, words) })
  for symbol in listing:gmatch("%f[^\n\0]([%w_]+) [UT]") do symbols[#symbols + 1] = symbol end
  return symbols
end

local STUB = ".text\n.weak %s\n.hidden %s\n.type %s, @function\n%s: %s\n"
local FORWARD = 'lea 1f(%%rip), %%r11\njmp *__cushForward@GOTPCREL(%%rip)\n'
  .. '.data\n.balign 8\n1: .quad 2f, 0\n2: .asciz "%s"'

--- Returns assembly for what the objects lack, if they lack anything. The twins for per-thread default
--- streams go to the plain functions.
---@param objects string[]
---@return string?
function stubs.source_for(objects)
  local is_defined, lines = {}, {}
  for _, symbol in ipairs(symbols_of({ "-D", "--defined-only", library.path() })) do
    is_defined[symbol] = true
  end
  for _, symbol in ipairs(symbols_of(system.extend({ "-u", "--" }, objects))) do
    local plain = symbol:match("^(.*)_pt[sd][sz]$")
    local code = is_defined[plain] and ("jmp %s@PLT"):format(plain)
      or not is_defined[symbol] and is_nvidias(symbol) and FORWARD:format(plain or symbol)
    if code and not is_defined[symbol] then lines[#lines + 1] = STUB:format(symbol, symbol, symbol, symbol, code) end
    is_defined[symbol] = is_defined[symbol] or code ~= false
  end
  return #lines > 0 and table.concat(lines) .. '.section .note.GNU-stack, "", @progbits\n' or nil
end

return stubs
