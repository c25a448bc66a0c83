--- Builds a program, or the debug PTX of one of its files, through the disk cache.
local core = require("cush.core")
local plan = require("cush.program.plan")
local removed = require("cush.program.removed")
local steps = require("cush.program.steps")
local system = require("cush.program.system")

local build = {}

--- These change what the compilers do.
local VARIABLES = {
  "PATH", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
  "LIBRARY_PATH",
}

--- The folders that an option names, as `-Ia` or `-I a,b`.
---@param flags string[]
---@param option string a pattern
---@return string[]
local function values_of(flags, option)
  local values = {}
  for i, flag in ipairs(flags) do
    local list = flag:match("^" .. option .. "=?(.*)")
    for value in (list == "" and flags[i + 1] or list or ""):gmatch("[^,]+") do
      values[#values + 1] = plan.reveal(value)
    end
  end
  return values
end

--- Every file that the build read, and every one that it would have read in their place had it existed.
---@param job cush.Build
---@return string[]
local function files_behind(job)
  local flags, files = job.command.flags, system.extend({ system.runtime_library(), system.nvcc() }, job.command.inputs)
  local folders = system.extend(values_of(flags, "%-I"), values_of(flags, "%-isystem"),
    values_of(flags, "%-%-include%-path"))
  for _, input in ipairs(job.command.inputs) do folders[#folders + 1] = input:match("^(.*)/") or "." end
  for _, list in ipairs(job.header_lists) do
    local text = (system.read(list) or ""):gsub("^all:", ""):gsub("\\\n", " "):gsub("%$%$", "$")
      :gsub("\\([ #\t])", plan.disguise)
    for word in text:gmatch("%S+") do
      local path = plan.reveal(word)
      files[#files + 1] = path
      for _, folder in ipairs(folders) do
        files[#files + 1] = folder .. "/" .. path:match("[^/]*$")
        files[#files + 1] = not path:find("^/usr/") and folder .. "/" .. path:match("[^/]*/?[^/]*$") or nil
      end
    end
  end
  for _, folder in ipairs(values_of(flags, "%-L")) do
    for _, name in ipairs(values_of(flags, "%-l")) do
      system.extend(files, { ("%s/lib%s.a"):format(folder, name), ("%s/lib%s.so"):format(folder, name) })
    end
  end
  return files
end

---@param job cush.Build
---@param path string
---@return string stamp
---@return integer changed_ns
local function stamp_of(job, path)
  local stamp, changed_ns = core.stamp(job.folder and not path:find("^/") and job.folder .. "/" .. path or path)
  return stamp or "", changed_ns or 0
end

---@class cush.Product
---@field bytes string
---@field notes string[]
---@field path? string of a program
---@field warnings? string the compilers', if they ran

--- Returns what the command makes, from the cache if none of its files has changed.
---@param job cush.Build
---@param make fun(): boolean, string, string[]? takes the steps; returns how that went, the log, and notes
---@return cush.Product? product
---@return string? log
local function cached(job, make)
  local folder = job.folder or core.real_path(".")
  local settings = { core.version, folder, job.command, system.nvcc(), system.runtime_library() }
  for _, name in ipairs(VARIABLES) do settings[name] = os.getenv(name) end
  local key = system.encode(settings)
  local head, start = (core.cache_get(key) or ""):match("^([^\n]+)\n(.*)")
  local known = head and system.decode(head)
  for path, stamp in pairs(known and known.stamps or {}) do known = stamp_of(job, path) == stamp and known end
  if known then return { bytes = start, notes = known.notes } end

  job.command.output, job.lists_headers = job.temporary .. "/product", true
  system.write(job.command.output, "")
  local _, started_ns = core.stamp(job.command.output)
  local ok, log, notes = make()
  if not ok then return nil, log end
  local product = { bytes = system.read(job.command.output) or "", notes = notes or {}, warnings = log }
  local stamps, is_steady = {}, true
  for _, path in ipairs(files_behind(job)) do
    local stamp, changed_ns = stamp_of(job, path)
    stamps[path], is_steady = stamp, is_steady and changed_ns <= started_ns
  end
  -- A file that was saved meanwhile may not be the one that was compiled.
  if is_steady then
    core.cache_put(key, system.encode({ stamps = stamps, notes = product.notes }) .. "\n" .. product.bytes)
  end
  return product
end

--- Builds the files into a program in the folder.
---@param paths string[]
---@param flags string[]
---@param temporary string
---@return cush.Product? product
---@return string reason why there is none
---@return boolean? lacks_main
function build.program(paths, flags, temporary)
  local job = { command = plan.parse(flags), temporary = temporary }
  local command = job.command
  if command.mode or command.is_foreign then return nil, "the flags ask nvcc for something other than a program" end
  for i, path in ipairs(paths) do
    local file <close>, reason = io.open(path)
    reason = reason or select(2, file--[[@as file*]]:read(0))
    if reason then return nil, "cannot read " .. (file and path .. ": " or "") .. reason end
    table.insert(command.inputs, i, path:find("^%-") and "./" .. path or path)
  end
  command.output, command.dependencies = nil, {}
  local product, log = cached(job, function()
    local ok, first_log = steps.take_all(job)
    local notes = ok and {} or removed.supplied_in(first_log)
    if #notes == 0 then return ok, first_log end
    system.extend(command.flags, { "-include", plan.disguise(system.runtime_folder() .. "/include/cush_removed.h") })
    local ok_now, second_log = steps.take_all(job)
    return ok_now, second_log, notes
  end)
  if not product and log--[[@as string]]:find("undefined reference to .main'") then
    return nil, ("%s has no main, so it is no whole program; cush -i %s gives its kernels at the prompt")
      :format(paths[1], paths[1]), true
  end
  if not product then return nil, removed.explain(log --[[@as string]]) end
  product.path = temporary .. "/program"
  system.write(product.path, product.bytes)
  core.make_executable(product.path)
  return product, ""
end

--- Compiles a file again with -G, which keeps its names. Returns nil if that fails.
---@param recipe cush.Recipe
---@return string? ptx
function build.debug_ptx(recipe)
  local _ <close>, temporary = system.temporary_folder()
  local command = {
    flags = system.extend({ "-G" }, recipe.flags), inputs = { recipe.source }, arch = recipe.arch, mode = "ptx",
    dependencies = {},
  }
  local job = { command = command, temporary = temporary, folder = recipe.folder }
  local product = cached(job, function() return steps.take_all(job) end)
  return product and product.bytes
end

return build
