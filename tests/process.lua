--- Starts cush as another process, in a folder of its own, for the specs of the shell itself.
local lfs = require("lfs")

local process = {}

--- The binary that is running these specs.
process.CUSH = lfs.symlinkattributes("/proc/self/exe", "target")
process.BUILD = process.CUSH:match("^(.*)/")

--- A variable of that binary's CMake cache, or nil.
function process.cached(name)
  local cache <close> = io.open(process.BUILD .. "/CMakeCache.txt")
  return cache and cache:read("a"):match("\n" .. name .. ":%u+=([^\n]*)")
end

function process.quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end

function process.join(words)
  local quoted = {}
  for i, word in ipairs(words) do quoted[i] = process.quote(word) end
  return table.concat(quoted, " ")
end

--- Runs a line of sh, and returns its output and status.
function process.shell(line)
  local pipe = assert(io.popen(line))
  local output = pipe:read("a")
  local _, how, code = pipe:close()
  return output, how == "signal" and -code or code
end

--- Whether the system allows Sandbox:shell_with_mounts.
function process.can_mount() return select(2, process.shell("unshare -rm mount -t tmpfs none /tmp 2>&1")) == 0 end

--- A temporary folder, which is also the home and the cache of what runs in it.
local Sandbox = {}
Sandbox.__index = Sandbox

function process.sandbox()
  return setmetatable({ folder = process.shell("mktemp -d"):match("[^\n]+") }, Sandbox)
end

function Sandbox:remove() os.execute("rm -rf " .. process.quote(self.folder)) end

function Sandbox:path(name) return self.folder .. "/" .. name end

function Sandbox:write(name, text)
  local file <close> = assert(io.open(self:path(name), "wb"))
  assert(file:write(text))
end

function Sandbox:read(name)
  local file <close> = assert(io.open(self:path(name), "rb"))
  return file:read("a")
end

--- Runs a line of sh in the folder, where $CUSH is the binary and the user's settings do not reach.
function Sandbox:shell(line)
  return process.shell(([[
cd %s || exit
unset CUSH_CHECK LUA_INIT LUA_INIT_5_4 XDG_STATE_HOME XDG_CACHE_HOME XDG_CONFIG_HOME INPUTRC TMUX
unset NO_COLOR COLUMNS VISUAL EDITOR CUSH_TRACEBACK
export CUSH=%s HOME="$PWD" CUSH_CACHE="$PWD/cache" CUSH_DEVICE=%s
%s]]):format(process.quote(self.folder), process.quote(process.CUSH), gpu.device().kind, line))
end

--- Like `shell`, for lines that mount file systems, which no other process sees.
function Sandbox:shell_with_mounts(lines)
  return self:shell("timeout -s KILL 120 unshare -rm sh -c " .. process.quote(lines) .. " 2>&1")
end

--- Runs cush with the listed arguments, the text `stdin` in a pipe, and the variables of `env`.
--- Returns {out, err, status}.
function Sandbox:run(command)
  local variables = {}
  for name, value in pairs(command.env or {}) do variables[#variables + 1] = name .. "=" .. value end
  self:write("stdin", command.stdin or "")
  local line = ('cat stdin | timeout -s KILL 120 env %s "$CUSH" %s 2>stderr')
  local out, status = self:shell(line:format(process.join(variables), process.join(command)))
  return { out = out, err = self:read("stderr"), status = status }
end

--- Like `run`, for a command that must succeed in silence. Returns its output.
function Sandbox:output(command)
  local result = self:run(command)
  assert(result.status == 0 and result.err == "", ("cush ended with status %d:\n%s"):format(result.status, result.err))
  return result.out
end

--- Pipes lines to the prompt, and returns all that it prints for them, errors included.
function Sandbox:session(lines, before_cush)
  self:write("stdin", "_PROMPT, _PROMPT2 = '', ''\n" .. table.concat(lines, "\n") .. "\n")
  local output = self:shell(('%s timeout -s KILL 120 "$CUSH" -i <stdin 2>&1'):format(before_cush or ""))
  return (assert(output:match("\n> (.-)\n*$"), output))
end

return process
