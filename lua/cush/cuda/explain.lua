--- Turns a finding into what a patient expert would say.
local numbers = require("cush.cuda.numbers")
local races = require("cush.cuda.races")
local scene = require("cush.cuda.scene")

local explain = { coordinates = scene.coordinates }

local PAST, element, say, say_count, who = scene.PAST, scene.element, scene.say, scene.say_count, scene.who
local UNNAMED = { global = "a buffer", shared = "shared memory", ["local"] = "a local array", param = "a parameter" }

--- The place of a party's thread in the whole grid, along x.
---@param s cush.Scene
---@return integer
local function global_x(s) return s.finding.block.x * (s.finding.child or s.launch).block[1] + s.finding.thread.x end

---@param s cush.Scene
local function hint_range(s)
  local f, launch = s.finding, s.finding.child or s.launch
  local threads = launch.grid[1] * launch.block[1]
  local stride = global_x(s) > 0 and f.index // global_x(s) or 0
  local starts_at_end = f.index >= s.length and f.least_offset_bytes // s.element_bytes <= s.length
  -- One thread's index is a multiple of its number by chance too often, so a stride needs a second.
  local greatest, others = f.greatest_offset_bytes // s.element_bytes, (f.count or 1) - 1
  local is_strided = stride == 1 or stride > 1 and others > 0 and greatest >= stride * (global_x(s) + others)
  if f.index < 0 then
    if f.index >= -(1 << 24) then return end
    say(s, "hint: the index may have overflowed an int; compute it in 64 bits, from its first factor on")
  elseif f.array.is_dynamic then
    say(s, "hint: the launch gives %d bytes of dynamic shared memory, and this line needs %d; %s counts bytes",
      launch.shared or 0, f.greatest_offset_bytes + f.access_bytes,
      (s.launch.is_programs or f.child) and "the third value in <<<...>>>" or "`shared`")
  elseif f.array.space == "global" and starts_at_end and is_strided and f.index == stride * global_x(s) then
    say(s, "hint: the grid (%d threads) is larger than the data; let threads from %d on skip this %s", threads,
      global_x(s), f.action == "read" and "read, or use a neutral value" or f.action)
  elseif f.index == s.length and f.greatest_offset_bytes == f.offset_bytes then
    say(s, "hint: that is one past the end; indices start at 0, so look for a <= that should be <, or a + 1")
  end
end

local STRAYS = {
  call = "%s called through a pointer that is no function of this signature",
  format = "%s called printf with fewer arguments than its format asks for",
  subscript = "%s used a constant index that is outside its local array",
  jump = "%s jumped outside a switch's table",
  free = "%s freed a pointer that malloc did not return, or that was freed before",
}

local STRAY_HINTS = {
  heap = "hint: free each block after its last use; gpu.reset_heap(bytes) empties the heap, and sets its size",
  limit = "hint: free each block after its last use, or raise cudaLimitMallocHeapSize with cudaDeviceSetLimit",
  ["shared-offset"] = "hint: what __cvta_generic_to_shared gives is for an instruction with .shared",
  returned = "hint: return the value itself, or let the caller own the variable",
}

---@type table<string, fun(s: cush.Scene)>
local SENTENCES = {}

SENTENCES["out-of-bounds"] = function(s)
  local f = s.finding
  if STRAYS[f.cause] then
    say(s, STRAYS[f.cause], who(s))
  elseif f.cause == "null" then
    local argument = f.buffer and (": %s is %s"):format(f.buffer, s.launch.is_programs and "null" or "nil") or ""
    say(s, "%s %s through a null pointer%s", who(s), PAST[f.action], argument)
  elseif f.cause == "heap" then
    say(s, "%s %s through a null pointer, after malloc had found the heap full and returned one", who(s),
      PAST[f.action])
  elseif f.cause == "shared-offset" then
    say(s, "%s %s address 0x%x, which is an offset into shared memory", who(s), PAST[f.action], f.offset_bytes)
  elseif f.cause == "returned" then
    say(s, "%s %s through a pointer to a local variable of a function that had returned", who(s), PAST[f.action])
  elseif f.cause == "rank" then
    say(s, "%s %s the shared memory of rank %d, but its cluster has %d block%s", who(s), PAST[f.action], f.rank,
      f.length, f.length == 1 and "" or ("s (0 to %d)"):format(f.length - 1))
  elseif f.cause == "surface" then
    say(s, "%s %s a surface at %s = %d, but it ends at %d%s", who(s), PAST[f.action], f.text, f.coordinate,
      f.length - 1, f.text == "x" and ", where x counts bytes" or "")
  elseif f.subscript then
    say(s, "%s used %s[%d], but that %s holds %d (0 to %d)", who(s), f.text, f.subscript, f.cause, f.length,
      f.length - 1)
  elseif f.cause == "freed" then
    say(s, "%s %s through a pointer to memory that was freed", who(s), PAST[f.action])
  elseif f.cause == "wild" and s.launch.is_programs then
    say(s, "%s %s address 0x%x%s, which is in no live allocation of CUDA's", who(s), PAST[f.action], f.offset_bytes,
      f.buffer and " through " .. f.buffer or "")
  elseif f.cause == "wild" then
    say(s, "%s %s address 0x%x, which is in no live buffer", who(s), PAST[f.action], f.offset_bytes)
  elseif f.cause == "constant" then
    say(s, "%s %s %s, which kernels may only read", who(s), PAST[f.action], element(s))
  else
    local unit = f.array.element_type or s.element_bytes == 1 and "bytes"
      or ("elements of %d bytes"):format(s.element_bytes)
    local holds = s.length > 0 and ("holds %d %s (0 to %d)"):format(s.length, unit, s.length - 1) or "is empty"
    local first = (f.array.start_bytes or 0) // s.element_bytes
    if first ~= 0 then holds = ("reaches only from %d to %d"):format(first, s.length - 1) end
    local width = f.index >= first and f.index < s.length and ("%d bytes at "):format(f.access_bytes) or ""
    say(s, "%s %s %s%s, but %s %s", who(s), PAST[f.action], width, element(s), f.buffer or "it", holds)
  end
  say_count(s)
  if f.cause == "range" then hint_range(s) end
  s.lines[#s.lines + 1] = STRAY_HINTS[f.cause == "heap" and s.launch.is_programs and "limit" or f.cause]
end

function SENTENCES.misaligned(s)
  local f = s.finding
  say(s, "%s %s %d bytes at %s, whose address is no multiple of %d", who(s), PAST[f.action], f.access_bytes,
    f.array and element(s) or "a place", f.align_bytes)
  say_count(s)
  local source = f.source or ""
  if f.action ~= "atomic" and source:find("%*%s*[>)]") and not (source:find("async") or source:find("asm")) then
    say(s, "hint: a cast to a wider type needs an aligned address; memcpy does not")
  end
end

local FRESH_HINTS = {
  shared = "hint: shared memory starts undefined in each block; write it, then __syncthreads()",
  global = "hint: if it is meant to start at zero, make it with gpu.zeros, not gpu.empty",
  allocated = "hint: CUDA does not clear what it allocates; fill it first, as with cudaMemset or cudaMemcpy",
}

function SENTENCES.uninitialized(s)
  local f = s.finding
  if f.cause == "variable" then
    say(s, "%s used a variable that was never given a value", who(s))
  else
    say(s, "%s read %s, which nothing had written, and used the value", who(s), element(s))
  end
  say_count(s)
  -- Filling it first would only hide a write that comes too late, or that went astray.
  for _, other in ipairs(s.others) do
    if other.buffer == f.buffer and (other.kind == "race" or other.kind == "out-of-bounds") then return end
  end
  local space = f.buffer and f.array and f.array.space
  s.lines[#s.lines + 1] = FRESH_HINTS[space == "global" and s.launch.is_programs and "allocated" or space]
end

SENTENCES.race, SENTENCES.nan, SENTENCES.overflow = races.explain, numbers.explain, numbers.explain

function SENTENCES.alias(s)
  local f, other = s.finding, s.finding.other --[[@as cush.Party]]
  say(s, "%s %s %s, which was %s through %s on line %d,", who(s), PAST[f.action], element(s),
    other.action == "read" and "read" or "written", f.text, other.line or 0)
  say(s, "but __restrict__ promises that the two never meet")
  say_count(s)
  say(s, "hint: remove __restrict__ from %s and %s, or pass separate arrays", s.name, f.text)
end

function SENTENCES.barrier(s)
  local f, other = s.finding, s.finding.other
  if other and other.caller and f.caller then
    say(s, "%s waits here from line %d, but %s from line %d", who(s), f.caller.line, who(s, other), other.caller.line)
  elseif f.cause == "divergent" and other then
    say(s, "%s waits here, but %s waits at the barrier on line %d", who(s), who(s, other), other.line or 0)
  elseif f.cause == "skipped" then
    say(s, "%s waits here for %s, which went around it and carried on", who(s), who(s, other))
  elseif f.cause == "mask" then
    say(s, "%s is not in the mask that it passed, 0x%08x", who(s), f.mask)
  elseif f.cause == "absent" then
    say(s, "%s used a value shuffled from lane %d, which took no part", who(s), f.source_lane)
  elseif f.cause == "warpgroup" then
    say(s, "%s ran an instruction for a warpgroup without all four of its warps", who(s))
  elseif f.cause == "partial" then
    say(s, "%s ran a matrix instruction without all 32 lanes of its warp", who(s))
  elseif other then
    say(s, "deadlock: %s waits here for %s, which waits on line %d", who(s), who(s, other), other.line or 0)
  else
    say(s, "deadlock: %s waits here for threads that never come", who(s))
  end
  say_count(s)
  if f.cause == "divergent" or f.cause == "skipped" then
    say(s, "hint: all threads must reach the same one, equally often; move it out of the condition")
  elseif f.source_lane then
    say(s, "hint: no mask gets a value from that lane; keep all 32 running with a neutral value, "
      .. "or use the result only where its lane is there")
  elseif f.mask then
    say(s, "hint: a mask must name exactly the lanes that make the call; __ballot_sync gives one")
  end
end

function SENTENCES.invalid(s)
  say(s, "%s %s", who(s), s.finding.text)
  say_count(s)
end

function SENTENCES.assert(s)
  local f = s.finding
  if f.cause == "trap" then
    say(s, "%s trapped: it called __trap(), or the compiler proved this a use of a null pointer", who(s))
  else
    say(s, "%s failed the assertion%s", who(s), f.text and " " .. f.text or "")
  end
  say_count(s)
end

---@param s cush.Scene
local function say_hang(s)
  local f, other = s.finding, s.finding.other
  if f.text == "grid" then
    say(s, "%s waits for the other blocks to reach the grid's barrier, and they never will", who(s))
  elseif f.text then
    say(s, "%s waits for the mbarrier %s, which stays in %s", who(s), s.name, f.text)
  elseif f.array then
    say(s, "%s waits on %s, which is %d, and no thread is left that could change it", who(s), element(s), f.value)
  else
    say(s, "%s goes round this loop for ever: nothing changes from one round to the next", who(s))
  end
  if f.count > 1 then say(s, "%d threads do so", f.count) end
  if other and other.line then say(s, "%s waits for it on line %d", who(s, other), other.line) end
end

function SENTENCES.timeout(s)
  local f = s.finding
  if f.certain then return say_hang(s) end
  local when = f.cause == "interrupt" and "at Ctrl-C" or s.launch.timeout and ("after %g s"):format(s.launch.timeout)
    or "at its time limit"
  if f.thread then
    say(s, "%s was still running this line %s", who(s), when)
  elseif f.total_blocks then
    say(s, "the launch was stopped %s, with %d of its %d blocks done", when, f.done_blocks, f.total_blocks)
  else
    say(s, "the launch was stopped %s", when)
  end
  if (f.count or 0) > 1 then say(s, "%d threads were", f.count) end
end

SENTENCES["division-by-zero"] = function(s)
  say(s, "%s %s an integer by zero", who(s), s.finding.cause == "remainder" and "took the remainder of" or "divided")
  say_count(s)
end

SENTENCES["stack-overflow"] = function(s)
  local depth = s.finding.depth
  say(s, "%s ran out of stack%s", who(s), depth > 0 and (", %d calls deep"):format(depth) or "")
  say_count(s)
  say(s, depth <= 1 and "hint: the local arrays are too large" or "hint: the recursion may never reach its base case")
end

function SENTENCES.unwritten(s)
  local f = s.finding
  say(s, "the kernel wrote %d of %d elements of %s", f.written_elements, f.total_elements, s.name)
  if f.least_offset_bytes == f.greatest_offset_bytes then return say(s, "%s is unwritten", element(s)) end
  say(s, "the first unwritten is %s, and the last %s", element(s), element(s, f.greatest_offset_bytes))
end

---@param s cush.Scene
---@param units string
local function say_cost(s, units)
  local f = s.finding
  local function rounded(cost) return (("%.1f"):format(cost):gsub("%.0$", "")) end
  say(s, "%ss of %s take %s %s a request where %s would do", f.action, s.name, rounded(f.cost), units,
    rounded(f.least_cost))
end

function SENTENCES.uncoalesced(s)
  say_cost(s, "sectors")
  say(s, "hint: give neighbouring threads (threadIdx.x) neighbouring elements")
end

SENTENCES["bank-conflict"] = function(s)
  say_cost(s, "passes")
  if not (s.finding.source or ""):find(s.name:gsub("%p", "%%%0") .. "%s*%b[]%s*%[") then return end
  say(s, "hint: lanes meet in one of the 32 banks; pad each row by %d bytes", math.max(s.finding.access_bytes, 4))
end

function SENTENCES.idle(s)
  say(s, "only %d of %d threads touched memory", s.finding.busy_threads, s.finding.total_threads)
  say(s, "hint: give each thread one element of the output, and launch that many, as in k{threads = #out}")
end

function SENTENCES.printf(s)
  if s.finding.cause == "arguments" then
    say(s, "a GPU's printf takes 32 arguments after the format, and prints rubbish for the rest")
    return say(s, "hint: split the call")
  end
  say(s, "a GPU's printf does not know %s, and prints rubbish for it", s.finding.text)
  say(s, "hint: its only sizes are h, l and ll, and it has %%f but no %%F; print a size_t with %%lu")
end

---@type string[]
explain.KINDS = { "api", "bad-free", "crash", "host-access", "leak", "unread" }
for kind in pairs(SENTENCES) do explain.KINDS[#explain.KINDS + 1] = kind end
table.sort(explain.KINDS)

--- Tells how a line in a helper was reached, before any hint.
---@param s cush.Scene
---@param party? cush.Party
local function say_calls(s, party)
  local places, file = {}, party and party.file
  for i, call in ipairs(party and party.calls or {}) do
    places[i] = ("from %sline %d"):format(call.file == file and "" or call.file .. " ", call.line)
    file = call.file
  end
  if not party or #places == 0 then return end
  local text = ("line %d was reached %s"):format(party.line, table.concat(places, ", "))
  local at = #s.lines + 1
  while s.lines[at - 1]:find("^hint: ") do at = at - 1 end
  if s.lines[at - 1] ~= text then table.insert(s.lines, at, text) end
end

--- Sets the finding's `index` and `message`.
---@param finding cush.Finding
---@param launch cush.ReportedLaunch
---@param others cush.Finding[] of the same report
function explain.complete(finding, launch, others)
  local array = finding.array
  local s = { finding = finding, launch = launch, lines = {}, name = "", element_bytes = 1, length = 0,
    others = others }
  if array then
    s.name = finding.buffer or UNNAMED[array.space] or "an array"
    s.element_bytes = array.element_bytes > 0 and array.element_bytes or finding.access_bytes or 1
    s.length = array.bytes // s.element_bytes
    finding.index = finding.offset_bytes and finding.offset_bytes // s.element_bytes
  end
  SENTENCES[finding.kind](s)
  say_calls(s, finding)
  say_calls(s, finding.other)
  finding.message = table.concat(s.lines, "\n")
end

local TITLES = {
  printf = "bad format", invalid = "invalid operation", nan = "NaN",
  assert = "failed assert", barrier = "bad barrier", unwritten = "unwritten elements", idle = "idle threads",
  ["bad-free"] = "bad free", ["host-access"] = "device pointer on the host", unread = "unread result",
}

--- What follows "error: " in a finding's first line.
---@param finding cush.Finding
---@return string
function explain.title(finding)
  if finding.cause == "interrupt" then return "interrupted" end
  if finding.certain then return "hang" end
  if finding.kind == "api" then
    return finding.cause == "failed" and "failed call" or finding.cause == "unsupported" and "unsupported call"
      or "doubtful call"
  end
  local names_action = finding.action and finding.kind ~= "race" and finding.kind ~= "alias"
  return TITLES[finding.kind] or finding.kind .. (names_action and " " .. finding.action or "")
end

return explain
