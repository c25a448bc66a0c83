--- Compiles a source to PTX with nvcc, for src/compile/compile.c.
local cache = require("cush.nvcc.cache")
local core = require("cush.core")
local plan = require("cush.nvcc.plan")
local system = require("cush.base.system")

local ptx = {}

---@class cush.NvccJob
---@field source string
---@field flags string[] each with its value; `-iquoteFOLDER` is a folder for `#include "..."`
---@field headers table<string, string> cush's own, by name
---@field arch integer 0 if a flag names one
---@field cpu_s integer for each step
---@field memory_bytes integer

---@class cush.NvccOutput
---@field log string
---@field ptx? string
---@field headers string[] the user's own
---@field signal? string the description of one that ended a step

--- They only let more compile.
local LENIENT = { "--expt-relaxed-constexpr", "--extended-lambda" }
--- What NVRTC must be told, and nvcc does unasked.
local NEEDLESS = { ["--device-int128"] = true, ["-device-int128"] = true, ["--device-float128"] = true }

--- The user's folders come before the toolkit's for `#include "..."`, but only those of `-I` for `#include <...>`.
---@param job cush.NvccJob
---@return cush.NvccCommand command
---@return string[] folders
---@return string[] search the preprocessor's options for them
local function read_flags(job)
  local flags, folders, search, arch = system.extend({}, LENIENT), {}, {}, tostring(job.arch)
  for _, flag in ipairs(job.flags) do
    local folder = flag:match("^%-I=?(.+)") or flag:match("^%-iquote(.+)") or flag:match("^%-%-include%-path=(.+)")
    local named = flag:match("^%-arch=%a+_(%w+)") or flag:match("^%-%-gpu%-architecture=%a+_(%w+)")
    if folder then
      folders[#folders + 1] = core.real_path(folder) or folder
      system.extend(search, { "-iquote", folders[#folders] })
      if not flag:find("^%-iquote") then system.extend(search, { "-I", folders[#folders] }) end
    end
    arch, flags[#flags + 1] = named or arch, not (folder or named or NEEDLESS[flag]) and flag or nil
  end
  local command = plan.parse(flags)
  command.arch, command.mode, command.dependencies = arch, "ptx", {}
  return command, folders, search
end

--- Names in an anonymous namespace hold a hash of the file's path, and must be the same in every build.
---@param words string[] a step
local function fix_path(words)
  for i, word in ipairs(words) do
    if word:find("^%-%-orig_src_%a+_name$") then words[i + 1] = "kernel.cu" end
  end
end

---@param job cush.NvccJob
---@param command cush.NvccCommand
---@param search string[]
---@param temporary string
---@return cush.NvccOutput
local function take_steps(job, command, search, temporary)
  command.inputs, command.output = { temporary .. "/cush_source.cu" }, temporary .. "/product"
  system.write(command.inputs[1], job.source)
  core.make_folder(temporary .. "/cush")
  for name, text in pairs(job.headers) do system.write(temporary .. "/" .. name, text) end
  local made, log = plan.make(command, temporary)
  for _, words in ipairs(made and made.steps or {}) do
    local is_last = words[1]:find("cicc$")
    if is_last then
      fix_path(words)
    else
      local own = { words[1], "-MD", "-MT", "all", "-MF", temporary .. "/headers", "-idirafter", temporary }
      words = system.extend(own, search, { table.unpack(words, 2) })
    end
    local ok, output, signal = system.run({
      words = words, variables = system.extend({ "LC_ALL=C" }, assert(made).variables), cpu_s = job.cpu_s,
      memory_bytes = job.memory_bytes,
    })
    log = log .. output
    if is_last or not ok then
      return { log = log, ptx = ok and system.read(command.output) or nil, headers = {}, signal = signal }
    end
  end
  return { log = log, headers = {} }
end

--- Errors in the source are cached too, since they choose the next way to compile it.
---@param job cush.NvccJob
---@return cush.NvccOutput
function ptx.compile(job)
  local command, folders, search = read_flags(job)
  local entry = cache.open({ command, search, job.source, job.headers })
  if entry.bytes then
    entry.facts.ptx = entry.bytes ~= "" and entry.bytes or nil
    return entry.facts
  end
  local _ <close>, temporary = system.temporary_folder()
  entry:start(temporary)
  local output, files = take_steps(job, command, search, temporary), {}
  output.log = output.log:gsub('\n%d+ errors? detected in the compilation of "[^\n]*\n', "")
  for _, path in ipairs(cache.headers_in({ temporary .. "/headers" })) do
    if path:sub(1, #temporary) ~= temporary then
      files[#files + 1], output.headers[#output.headers + 1] = path, not cache.is_system(path) and path or nil
    end
  end
  if not utf8.len(table.concat(files)) then
    return { log = "error: it cannot tell the lines of a header whose path is not UTF-8", headers = {} }
  end
  if output.ptx or #files > 0 and not output.signal and output.log:find("%(%d+%): error") then
    entry:finish(files, folders, { log = output.log, headers = output.headers }, output.ptx or "")
  end
  return output
end

return ptx
