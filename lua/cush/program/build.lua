--- Builds a program, or the debug PTX of one of its files, through the disk cache.
local cache = require("cush.nvcc.cache")
local core = require("cush.core")
local library = require("cush.program.library")
local link = require("cush.program.link")
local plan = require("cush.nvcc.plan")
local removed = require("cush.program.removed")
local steps = require("cush.program.steps")
local system = require("cush.base.system")

local build = {}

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
  local entry = cache.open({ job.command, library.path() }, job.folder)
  if entry.bytes then return { bytes = entry.bytes, notes = entry.facts } end
  job.command.output, job.lists_headers = job.temporary .. "/product", true
  entry:start(job.temporary)
  local ok, log, notes = make()
  if not ok then return nil, log end
  local product = { bytes = system.read(job.command.output) or "", notes = notes or {}, warnings = log }
  local flags, folders = job.command.flags, {}
  local files = system.extend({ library.path() }, job.command.inputs, cache.headers_in(job.header_lists))
  for _, input in ipairs(job.command.inputs) do folders[#folders + 1] = input:match("^(.*)/") or "." end
  for _, folder in ipairs(plan.values_of(flags, "%-L")) do
    for _, name in ipairs(plan.values_of(flags, "%-l")) do
      entry:watch(("%s/lib%s.a"):format(folder, name))
      entry:watch(("%s/lib%s.so"):format(folder, name))
    end
  end
  entry:finish(files, system.extend(folders, plan.folders_of(flags)), product.notes, product.bytes)
  return product
end

--- Builds the files into a program in the folder.
---@param paths string[]
---@param flags string[]
---@param temporary string
---@param gpu? cush.FoundGpu on which it will run
---@return cush.Product? product
---@return string reason why there is none
---@return boolean? lacks_main
function build.program(paths, flags, temporary, gpu)
  local job = { command = plan.parse(flags, gpu and gpu.arch), temporary = temporary }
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
    system.extend(command.flags, { "-include", plan.disguise(library.folder() .. "/include/cush_removed.h") })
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
local function debug_ptx(recipe)
  local _ <close>, temporary = system.temporary_folder()
  local command = {
    flags = system.extend({ "-G" }, recipe.flags), inputs = { recipe.source }, arch = recipe.arch, mode = "ptx",
    dependencies = {},
  }
  local job = { command = command, temporary = temporary, folder = recipe.folder }
  local product = cached(job, function() return steps.take_all(job) end)
  return product and product.bytes
end

--- The same for files that are linked. Only the first keeps its names.
---@param recipes cush.Recipe[]
---@return string? ptx
function build.debug_module(recipes)
  local texts = {}
  for i, recipe in ipairs(recipes) do
    texts[i] = debug_ptx(recipe)
    if not texts[i] then return nil end
    if i > 1 then texts[i] = texts[i]:gsub("%.section%s+%.debug[%w_]*%s*%b{}", "") end
  end
  return table.concat(texts, link.SEPARATOR)
end

return build
