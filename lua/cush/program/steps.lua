--- Takes nvcc's steps, changed so that each object holds its PTX, the host's code is checked, and the
--- program is linked with cush's runtime.
local core = require("cush.core")
local library = require("cush.program.library")
local plan = require("cush.nvcc.plan")
local stubs = require("cush.program.stubs")
local system = require("cush.base.system")

local steps = {}

--- How a file was compiled, so that it can be compiled again for its names.
---@class cush.Recipe
---@field folder string
---@field source string
---@field flags string[]
---@field arch string

--- A build that is under way.
---@class cush.Build
---@field command cush.NvccCommand
---@field temporary string a folder
---@field folder? string where the command was given, if not here
---@field lists_headers? boolean
---@field variables? string[]
---@field log? string[]
---@field header_lists? string[] the paths of files in Make's format
---@field source? string the file that the last preprocessing read
---@field device_step? string[] the last that made PTX

--- In DWARF 5, some versions of addr2line give an inline function the wrong file.
local HOST_CHECKS = {
  "-gdwarf-4",
  "-fsanitize=address", "-fsanitize-recover=address", "-fno-sanitize-address-use-after-scope",
  "--param=asan-use-after-return=0", "-fno-optimize-sibling-calls", "-fno-lto",
}
--- From this version on, GCC can fill the variables that have no value yet.
local FILLING_GCC = 120000

---@param words string[]
---@param pattern string
---@return integer?
local function position(words, pattern)
  for i, word in ipairs(words) do
    if word:find(pattern) then return i end
  end
end

---@param words string[]
---@return string
local function output_of(words)
  for i = #words, 2, -1 do
    if words[i - 1] == "-o" then return words[i] end
  end
  return ""
end

--- As nvcc shows a step. CMake reads the linker's, and links with the archives that it finds there.
---@param words string[]
---@return string
local function shown(words)
  local parts = { "#$" }
  for i, word in ipairs(words) do
    parts[i + 1] = (word:find("^%-L") or word:find(" ")) and '"' .. word .. '"' or word
  end
  return table.concat(parts, " "):gsub("libcush_runtime%.so", "libcush_runtime.a") .. "\n"
end

---@param build cush.Build
---@param words string[]
---@return boolean ok
local function run(build, words)
  if build.command.is_verbose then table.insert(build.log, shown(words)) end
  local ok, output = system.run({ words = words, variables = build.variables, folder = build.folder })
  table.insert(build.log, output)
  return ok
end

--- For a step that reads a source of the user's.
---@param build cush.Build
---@param words string[]
local function list_headers(build, words)
  local command = build.command
  if build.lists_headers then
    table.insert(build.header_lists, ("%s/%d.d"):format(build.temporary, #build.header_lists))
    return system.extend(words, { "-MD", "-MT", "all", "-MF", build.header_lists[#build.header_lists] })
  end
  if #command.dependencies == 0 or position(words, "^%-D__CUDA_ARCH__") then return end
  local target = command.output or build.source:match("([^/]*)%.%w+$") .. ".o"
  system.extend(words, command.dependencies, position(command.dependencies, "^%-MT$") and {} or { "-MT", target },
    position(command.dependencies, "^%-MF$") and {} or { "-MF", target:gsub("%.%w+$", "") .. ".d" })
end

--- PTX forgets which parameters are __restrict__, but the host's stubs keep it.
---@param device string[] the step that made both
---@return string comments for src/runtime/signature.c
local function restrictions(device)
  local at, notes = position(device, "^%-%-stub_file_name$"), {}
  local text = at and system.read(device[at + 1]) or ""
  for entry in text:gmatch("__cudaRegisterEntry(%b())") do
    local types, symbol = entry:match("%(void %( %*%)(%b())"), entry:match("([%w_$]+), %(%-?%d+%)%)$")
    if types and symbol and types:find("__restrict") then
      local letters = (types:sub(2, -2):gsub("%b()", ""):gsub("%b<>", "") .. ","):gsub("[^,]*,", function(param)
        return param:find("__restrict[^*]*$") and "r" or "-"
      end)
      notes[#notes + 1] = ("\n// restrict %s %s\n"):format(symbol, letters)
    end
  end
  return table.concat(notes)
end

--- The options that put the file's PTX and its recipe into the object.
---@param build cush.Build
---@param words string[]
---@return string[]
local function embedding(build, words)
  local device, command, unit = build.device_step or {}, build.command, build.temporary .. "/unit"
  local function flag(name, is_set) return ("-DCUSH_%s=%d"):format(name, is_set and 1 or 0) end
  system.write(unit .. ".ptx", (system.read(output_of(device)) or "") .. restrictions(device))
  system.write(unit .. ".recipe",
    system.encode({ folder = core.real_path("."), source = build.source, flags = command.flags, arch = command.arch }))
  local gcc = tonumber(table.concat(device, " "):match("%-%-gnu_version=(%d+)")) or 0
  return {
    "-I" .. library.folder() .. "/include", ('-DCUSH_UNIT="%s"'):format(unit),
    "-DCUSH_VERSION_OF_CUDA=" .. (core.toolkit().nvrtc:match("%.so%.(%d+)")),
    flag("IS_RELOCATABLE", position(device, "^%-%-device%-c$")),
    flag("HAS_THREAD_STREAMS", position(words, "^%-DCUDA_API_PER_THREAD_DEFAULT_STREAM")),
    gcc >= FILLING_GCC and "-ftrivial-auto-var-init=pattern" or nil,
  }
end

--- Makes an object of stand-ins for what the others lack. Returns a list of it, or of nothing.
---@param build cush.Build
---@param objects string[]
---@return string[]
local function stubs_for(build, objects)
  local source, path = stubs.source_for(objects), build.temporary .. "/stubs"
  if source then system.write(path .. ".s", source) end
  return source and run(build, { "as", "-o", path .. ".o", path .. ".s" }) and { path .. ".o" } or {}
end

--- An object that is kept gets its own stand-ins, since another linker may get it.
---@param build cush.Build
---@param words string[]
---@return boolean ok
local function compile_host(build, words)
  local is_cuda, object = position(words, "%.cudafe1%.cpp$"), output_of(words)
  local all = system.extend({ words[1] }, is_cuda and embedding(build, words) or {}, { table.unpack(words, 2) },
    HOST_CHECKS, position(words, "^%-g") and {} or { "-g1" },
    { "-include", library.folder() .. "/include/cush_host.h" })
  if not is_cuda then
    build.source = words[#words - 2]
    list_headers(build, all)
  end
  if not run(build, all) then return false end
  local stand_ins = build.command.mode and stubs_for(build, { object }) or {}
  if #stand_ins == 0 then return true end
  local own = build.temporary .. "/own.o"
  system.write(own, system.read(object) or "")
  return run(build, { "ld", "-r", "-o", object, own, stand_ins[1] })
end

---@param build cush.Build
---@param words string[]
---@return boolean ok
local function link(build, words)
  local all, objects = {}, {}
  for _, word in ipairs(words) do
    if word == "-Wl,--end-group" then
      system.extend(all, stubs_for(build, objects), { library.path(), "-lpthread", "-ldl" })
    end
    if not stubs.is_replaced(word) then
      all[#all + 1] = word
      objects[#objects + 1] = word:find("^[^-].*%.[oa]$") and word or nil
    end
  end
  return run(build, all)
end

---@param build cush.Build
---@param words string[]
---@return boolean ok
local function take(build, words)
  if words[1] == "rm" then return os.remove(words[2]) or true end
  if position(words, "^%-Wl,%-%-start%-group$") then return link(build, words) end
  if position(words, "^%-c$") and position(words, "^%-x$") then return compile_host(build, words) end
  if words[1]:find("cicc$") then build.device_step = words end
  if position(words, "^%-E$") then
    build.source = words[#words - 2]
    list_headers(build, words)
  end
  return run(build, words)
end

--- Device code is linked when the program runs, so `-dlink` makes an empty object.
---@param build cush.Build
---@return boolean ok
---@return string log
function steps.take_all(build)
  local command = build.command
  build.log, build.header_lists = {}, {}
  if command.mode == "dlink" then
    return run(build, { "as", "--noexecstack", "-o", command.output or "a_dlink.o", "/dev/null" }),
      table.concat(build.log)
  end
  local made, complaints = plan.make(command, build.temporary, build.folder)
  if not made then return false, complaints end
  build.variables, build.log[1] = made.variables, complaints
  if command.is_verbose then table.insert(build.log, "#$ " .. table.concat(made.variables, "\n#$ ", 2) .. "\n") end
  for _, words in ipairs(made.steps) do
    if not take(build, words) then return false, table.concat(build.log) end
  end
  return true, table.concat(build.log)
end

return steps
