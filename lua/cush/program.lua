--- Whole programs: builds one with nvcc, and runs it under the checkers.
local args = require("cush.base.args")
local request = require("cush.cuda.request")

local program = {}

---@class cush.RunOptions
---@field args? (string|number)[] the program's
---@field flags? string|string[] nvcc's options
---@field defines? table<string, string|number|boolean>
---@field include? string|string[] folders
---@field stdin? string what it reads; nothing by default
---@field timeout? number seconds, for all of the run but not the build
---@field check? "off"|"guard"|"full"
---@field strict? boolean no idiom excuses a race

local OPTIONS = { "args", "flags", "defines", "include", "stdin", "timeout", "check", "strict" }

---@param options cush.RunOptions
---@return string[]
local function flags_of(options)
  local plan, system = require("cush.nvcc.plan"), require("cush.base.system")
  local flags = request.strings(options.flags, "run: flags")
  if type(options.flags) == "string" then flags = system.split(flags[1]) end
  for _, folder in ipairs(request.strings(options.include, "run: include")) do
    system.extend(flags, { "-I", plan.disguise(folder) })
  end
  for _, define in ipairs(require("cush.cuda.defines").read(options.defines, "run")) do
    system.extend(flags, { "-D", plan.disguise(define[1] .. "=" .. define[2]:gsub("\r?\n", " ")) })
  end
  return flags
end

---@param list any
---@return string[]
local function arguments_of(list)
  if list ~= nil and not args.is_plain_table(list) then
    args.fail("run: args must be a list; got %s", args.describe(list))
  end
  local words = {}
  for i, item in ipairs(list or {}) do
    words[i] = type(item) == "number" and tostring(item) or args.text(item, ("run: args[%d]"):format(i))
  end
  return words
end

--- Builds a CUDA program and runs it: on a GPU under the guard, or with `check = "full"` or no GPU in the
--- simulator. Returns its report, which also has `status`, `stdout`, `stderr`, `launches` and `device`.
--- `ok` means no error, and status 0. Only a failed build
--- raises an error.
---
---     local path = os.tmpname()
---     io.open(path .. ".cu", "w"):write[=[
---     __global__ void fill(int *x) { x[threadIdx.x] = 7; }
---     int main() { int *x; cudaMalloc(&x, 4); fill<<<1, 4>>>(x); }]=]:close()
---     gpu.run(path .. ".cu").findings[1].kind  --> out-of-bounds
---     os.remove(path .. ".cu"); os.remove(path)
---@param paths string|string[]
---@param options? cush.RunOptions
---@return cush.Run
function program.run(paths, options)
  local system = require("cush.base.system")
  paths, options = request.strings(paths, "run: the path"), args.options(options, "run", OPTIONS)
  if #paths == 0 then args.fail('run: it needs the path of a source, as in gpu.run("main.cu")') end
  if paths[1]:find("[{;].*\n") then args.fail("run: takes a file's path, and not its text") end
  if options.timeout ~= nil and not (type(options.timeout) == "number" and options.timeout > 0) then
    args.fail("run: timeout must be a number of seconds above 0; got %s", args.describe(options.timeout))
  end
  local check = options.check ~= nil and args.choice(options.check, "run: check", { "off", "guard", "full" }) or nil
  args.flag(options.strict, "run: strict")
  local words = system.extend({ (paths[1]:gsub("%.%w+$", "")) }, arguments_of(options.args))
  local _ <close>, temporary = system.temporary_folder()
  system.write(temporary .. "/stdin", args.string(options.stdin or "", "run: stdin"))
  local wanted = { check = check, strict = options.strict, timeout = options.timeout }
  local how = require("cush.program.setting").settle(wanted)
  local product, reason = require("cush.program.build").program(paths, flags_of(options), temporary, how.gpu)
  if not product then args.fail("run: %s%s", reason:find("\n") and "the build failed:\n" or "", reason) end
  local w = require("cush.program.watch").run({
    path = assert(product).path, words = words, temporary = temporary, input = temporary .. "/stdin", captures = true,
    setting = how, keeps_arguments = not how.gpu,
  })
  local run = require("cush.program.result").of(w)
  if w.stop_cause == "interrupt" then error(run) end
  return run
end

return program
