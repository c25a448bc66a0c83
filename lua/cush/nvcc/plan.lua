--- Reads nvcc's command line, and asks nvcc for the steps that it would take.
---
--- nvcc runs its steps through a shell, which would expand what is in paths and flags. So it only lists
--- them, for words in which every such letter is disguised, and cush runs them itself.
local args = require("cush.base.args")
local core = require("cush.core")
local system = require("cush.base.system")

local plan = {}

---@class cush.NvccCommand
---@field flags string[] that say how to compile and link
---@field inputs string[]
---@field output? string
---@field mode? string nvcc's option for it; none for linking a program
---@field arch string
---@field dependencies string[] the host compiler's options for listing headers
---@field is_verbose? boolean
---@field is_foreign? boolean it makes nothing that runs, so nvcc itself serves

--- Its path.
---@return string
function plan.nvcc()
  local path = (core.toolkit().ptxas or ""):gsub("ptxas$", "nvcc")
  if not core.stamp(path) then args.fail("the toolkit of %s has no nvcc", core.toolkit().include) end
  return path
end

---@param text string
---@return table<string, boolean>
local function set_of(text)
  local set = {}
  for word in text:gmatch("%S+") do set[word] = true end
  return set
end

local LONG_NAMES = {
  ["output-file"] = "o", compile = "c", ["device-c"] = "dc", ["device-link"] = "dlink", ["gpu-architecture"] = "arch",
  ["generate-code"] = "gencode", ["gpu-code"] = "code", ["options-file"] = "optf", verbose = "v", version = "V",
  ["generate-dependencies-with-compile"] = "MD", ["generate-nonsystem-dependencies-with-compile"] = "MMD",
  ["dependency-output"] = "MF", ["dependency-target-name"] = "MT", ["generate-dependency-targets"] = "MP",
  ["generate-dependencies"] = "M", ["generate-nonsystem-dependencies"] = "MM", preprocess = "E", threads = "t",
  ["generate-line-info"] = "lineinfo", ["dlink-time-opt"] = "dlto", ["compiler-options"] = "Xcompiler",
  ["linker-options"] = "Xlinker", ["ptxas-options"] = "Xptxas", ["pre-include"] = "include", ["device-w"] = "dw",
}
local TAKES_VALUE = set_of([[o arch gencode code optf MF MT t cudart cudadevrt keep-dir include
  Xcompiler Xlinker Xptxas I L D]])
local DROPPED = set_of("code t cudart cudadevrt keep keep-dir save-temps lineinfo dlto")
local MODES = set_of("c dc dw dlink lib")
local FOREIGN = set_of([[V h help M MM E ptx cubin fatbin cuda optix-ir dryrun
  list-gpu-arch list-gpu-code arch-ls code-ls]])
local INPUT_ENDINGS = set_of("cu c cc cpp cxx C o a so obj")
local OLDEST_ARCH, SIMULATED_ARCH = 75, 90

--- The newest that the device runs.
---@param wanted string every option that names one
---@param newest integer the device's
---@return string
local function choose_arch(wanted, newest)
  local special = wanted:match("_(" .. newest .. "[af])")
  if special then return special end
  local best
  for digits in wanted:gmatch("_(%d+)") do
    local arch = tonumber(digits)
    if arch >= OLDEST_ARCH and arch <= newest then best = math.max(best or 0, arch) end
  end
  return tostring(best or math.min(newest, SIMULATED_ARCH))
end

---@param text string
---@param pattern? string the letters to disguise; by default all that nvcc or a shell could take for more
---@return string
function plan.disguise(text, pattern)
  return (text:gsub(pattern or "[^%w_./=+:@%%-]", function(letter) return ("_cush%02x_"):format(letter:byte()) end))
end

---@param text string
---@return string
function plan.reveal(text)
  return (text:gsub("_cush(%x%x)_", function(digits) return string.char(tonumber(digits, 16)) end))
end

--- In a flag, commas make a list. Options for another tool are also split by spaces and quotes.
local IN_FLAG, IN_TOOL_FLAG = "[^%w_./=+:@%%,-]", "[^%w_./=+:@%%, \"'-]"

---@param words string[]
---@param gpu_arch? integer of the GPU that it is for, if not the simulator
---@return cush.NvccCommand
function plan.parse(words, gpu_arch)
  local command, arches, at = { flags = {}, inputs = {}, dependencies = {} }, {}, 1
  words = system.extend({}, words)
  while words[at] do
    local word = words[at]
    local dashes, name, rest = word:match("^(%-%-?)([^=]*)(.*)")
    name = dashes == "--" and LONG_NAMES[name] or name or ""
    local value = rest and rest:match("^=(.*)")
    if TAKES_VALUE[name] and not value then
      at = at + 1
      value = words[at] or args.fail("%s needs a value", word)
    end
    if not dashes and (INPUT_ENDINGS[word:match("%.(%w+)$")] or word:find("%.so%.[%d.]+$")) then
      table.insert(command.inputs, word)
    elseif name == "optf" then
      local more = system.split(system.read(value) or args.fail("cannot read the options in %s", value) or "")
      words, at = system.extend(more, { table.unpack(words, at + 1) }), 0
    elseif name == "o" then
      command.output = value
    elseif name == "arch" or name == "gencode" then
      arches[#arches + 1] = value
    elseif name:find("^M[MFTDP]D?$") and name ~= "MM" then
      system.extend(command.dependencies, { "-" .. name, value })
    elseif MODES[name] then
      command.mode = name == "dlink" and name or name == "lib" and name or "c"
      if name == "dc" then table.insert(command.flags, "-rdc=true") end
    elseif name == "v" then
      command.is_verbose = true
    elseif FOREIGN[name] then
      command.is_foreign = true
    elseif TAKES_VALUE[name] and not DROPPED[name] then
      system.extend(command.flags, { "-" .. name, plan.disguise(value, name:find("^X") and IN_TOOL_FLAG or IN_FLAG) })
    elseif not DROPPED[name] then
      table.insert(command.flags, plan.disguise(word, IN_FLAG))
    end
    at = at + 1
  end
  command.is_foreign = command.is_foreign or command.is_verbose and #command.inputs == 0
  command.arch = choose_arch(table.concat(arches, " "), gpu_arch or SIMULATED_ARCH)
  return command --[[@as cush.NvccCommand]]
end

--- What an option names, as `-Ia` or `-I a,b`.
---@param flags string[] as `parse` gives them
---@param option string a pattern
---@return string[]
function plan.values_of(flags, option)
  local values = {}
  for i, flag in ipairs(flags) do
    local list = flag:match("^" .. option .. "=?(.*)")
    for value in (list == "" and flags[i + 1] or list or ""):gmatch("[^,]+") do
      values[#values + 1] = plan.reveal(value)
    end
  end
  return values
end

--- Those that are searched for headers.
---@param flags string[]
---@return string[]
function plan.folders_of(flags)
  return system.extend(plan.values_of(flags, "%-I"), plan.values_of(flags, "%-isystem"),
    plan.values_of(flags, "%-%-include%-path"))
end

---@class cush.Plan
---@field steps string[][]
---@field variables string[] for their environment

--- Temporary files keep their disguise, since the compilers write those names into code.
---@param line string
---@param values table<string, string> of the variables
---@param folder string where the command was given
---@return string[]
local function step_of(line, values, folder)
  local words = system.split((line:gsub("^\"%$([%w_]+)", function(name) return '"' .. (values[name] or "") end)))
  for i, word in ipairs(words) do
    if words[i - 1] == "--orig_src_path_name" then
      words[i] = plan.disguise(folder) .. word
    elseif not word:find("tmpxft_", 1, true) and words[i - 1] ~= "--orig_src_file_name" then
      words[i] = plan.reveal(word)
    end
  end
  return words
end

---@param command cush.NvccCommand
---@param temporary string a folder
---@param folder? string where the command was given, if not here
---@return cush.Plan? plan
---@return string complaints nvcc's
function plan.make(command, temporary, folder)
  local words = system.extend({ plan.nvcc(), "--dryrun", "-cudart=none", "-cudadevrt=none" }, command.flags)
  local flags = " " .. table.concat(command.flags, " ") .. " "
  local has_lines = flags:find(" %-G ") or flags:find(" %-%-device%-debug ")
  system.extend(words, { ("-gencode=arch=compute_%s,code=compute_%s"):format(command.arch, command.arch) },
    { "-" .. (command.mode or "nodlink") }, has_lines and {} or { "-lineinfo" },
    command.output and { "-o", plan.disguise(command.output) } or {})
  for _, input in ipairs(command.inputs) do words[#words + 1] = plan.disguise(input) end
  local ok, listing = system.run({ words = words, folder = "/", variables = { "TMPDIR=" .. temporary } })
  local made, values, complaints = { steps = {}, variables = { "TMPDIR=" .. temporary } }, {}, {}
  for line in listing:gmatch("[^\n]+") do
    local name, value = line:match("^#%$ ([%w_]+)=(.*)")
    if name then
      values[name], made.variables[#made.variables + 1] = value, name .. "=" .. value
    elseif line:find("^#%$ ") then
      made.steps[#made.steps + 1] = step_of(line:sub(4), values, folder or core.real_path(".") or "")
    else
      complaints[#complaints + 1] = plan.reveal(line) .. "\n"
    end
  end
  return ok and made or nil, table.concat(complaints)
end

return plan
