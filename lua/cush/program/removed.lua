--- What to tell of a build that failed, above all for names that CUDA no longer has.
local removed = {}

--- Those that src/runtime/include/cush_removed.h supplies, each with today's spelling.
local SUPPLIED = {
  cudaThreadSynchronize = "cudaDeviceSynchronize", cudaThreadExit = "cudaDeviceReset",
  cudaThreadSetLimit = "cudaDeviceSetLimit", cudaThreadGetLimit = "cudaDeviceGetLimit",
  cudaThreadSetCacheConfig = "cudaDeviceSetCacheConfig", cudaThreadGetCacheConfig = "cudaDeviceGetCacheConfig",
}
for _, name in ipairs({ "__shfl", "__shfl_up", "__shfl_down", "__shfl_xor", "__ballot", "__any", "__all" }) do
  SUPPLIED[name] = name .. "_sync(mask, ...)"
end

local PRINTF = "cuPrintf is gone: call printf in the kernel, and drop cuPrintf.cu, cudaPrintfInit, "
  .. "cudaPrintfDisplay and cudaPrintfEnd"
local TEXTURES = "texture references are gone: read the array through a `const __restrict__` pointer, "
  .. "or use a cudaTextureObject_t"
local function attribute(field, name)
  return { 'has no member "' .. field .. '"',
    ("cudaDeviceProp has no %s any more: use cudaDeviceGetAttribute(&value, cudaDevAttr%s, device)")
      :format(field, name) }
end

--- A pattern of the compiler's log, and what it means.
local GONE = {
  { "cuPrintf%.cuh?: No such file", PRINTF }, { '"cuPrintf" is undefined', PRINTF },
  { '"cudaPrintf%a+" is undefined', PRINTF },
  { "texture is not a template", TEXTURES }, { '"cuda[BU]n?b?indTexture%w*" is undefined', TEXTURES },
  { "cutil[%w_]*%.h: No such file",
    "cutil.h is gone: drop it, and test each call's cudaError_t in place of CUDA_SAFE_CALL and cutilSafeCall" },
  { '"cuda[CS]%a+ureCall" is undefined',
    "cudaConfigureCall and cudaLaunch are gone: use <<<...>>> or cudaLaunchKernel" },
  { 'host__ function%("cudaDeviceSynchronize"%)',
    "a kernel can no longer call cudaDeviceSynchronize: wait on the host" },
  attribute("clockRate", "ClockRate"), attribute("memoryClockRate", "MemoryClockRate"),
  attribute("deviceOverlap", "AsyncEngineCount"), attribute("computeMode", "ComputeMode"),
  attribute("kernelExecTimeoutEnabled", "KernelExecTimeout"),
}
local MISSING = {
  { "helper_%a+%.h: No such file",
    'that header is in the Common folder of NVIDIA\'s cuda-samples; pass --flags "-I FOLDER"' },
  { "cublas[%w_]*%.h: No such file", "this toolkit has no cuBLAS; scripts/run --libraries installs it" },
}

---@param log string
---@return string[] notes one for each supplied name that the log misses
function removed.supplied_in(log)
  local notes = {}
  for name, spelling in pairs(SUPPLIED) do
    if log:find('"' .. name .. '" is undefined', 1, true) or log:find(name .. "[^%w_ ]* was not declared") then
      notes[#notes + 1] = ("CUDA no longer has %s, so nvcc refuses this program; write %s"):format(name, spelling)
    end
  end
  table.sort(notes)
  return notes
end

--- The log, or in its place one message about a name that is gone.
---@param log string
---@return string
function removed.explain(log)
  for line in log:gmatch("[^\n]+") do
    for _, row in ipairs(GONE) do
      if line:find(row[1]) then
        local file, number = line:match("^(.-)[(:](%d+)[):]")
        return (file and ("%s line %s: "):format(file, number) or "") .. row[2]
      end
    end
  end
  for _, row in ipairs(MISSING) do
    if log:find(row[1]) then return log .. "hint: " .. row[2] end
  end
  return (log:gsub("%s+$", ""))
end

return removed
