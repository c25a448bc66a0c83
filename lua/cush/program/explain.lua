--- The sentences for what the runtime finds on the host, and for where a kernel's arrays came from.
local layout = require("cush.base.layout")

local explain = {}

--- An allocation as the runtime describes it, with its places and its name filled in.
---@class cush.Allocation
---@field memory "device"|"managed"|"pinned"|"registered"|"host"
---@field address integer
---@field bytes integer
---@field pitch_bytes? integer
---@field written_start_bytes? integer how many at its start were written
---@field name? string
---@field symbol? string
---@field call? string
---@field at? cush.HostPlace
---@field freed? cush.HostCall
---@field blank_upload? cush.HostCall

---@class cush.HostCall
---@field call? string
---@field at? cush.HostPlace
---@field action? string
---@field inside? {kernel: string, file: string?, line: integer?}

--- A message from the runtime. Its other fields are those of the finding.
---@class cush.Message: cush.Finding, cush.HostCall
---@field allocation? cush.Allocation
---@field other? cush.HostCall
---@field reason? string
---@field status? string
---@field operand? string
---@field writer? string
---@field was_checked? boolean the program saw the failure, and ended badly
---@field blank_bytes? integer
---@field copied_bytes? integer
---@field leaked_count? integer
---@field leaked_bytes? integer
---@field address? integer

--- A call as the user wrote it.
---@param name? string
---@return string
function explain.call_name(name)
  return (name or ""):find("Launch.*Kernel") and "the launch" or ((name or "the host"):gsub("_v2$", ""))
end

---@param m cush.Message
---@param place? {file: string?, line: integer?}
---@return string
local function on_line(m, place)
  if not (place and place.line) then return "" end
  return (" on line %d%s"):format(place.line, place.file ~= m.file and " of " .. place.file or "")
end

---@param m cush.Message
---@return string
local function name_of(m)
  local a = m.allocation
  return a and (a.name or a.memory == "host" and "the host's array" or "an allocation") or "it"
end

---@param m cush.Message
---@return string? clause
local function origin_of(m)
  local a = m.allocation
  if not (a and a.at) then return a and a.symbol and "a variable of the device" or nil end
  local freed = a.freed and " and freed" .. on_line(m, a.freed.at) or ""
  return ("%s%s%s"):format(a.memory == "registered" and "registered" or "allocated", on_line(m, a.at), freed)
end

---@param m cush.Message
---@return string?
local function origin_line(m)
  return origin_of(m) and ("%s was %s"):format(m.allocation.name or "it", origin_of(m)):gsub(" was a var", " is a var")
end

---@param bytes integer
---@return string
local function counted(bytes) return layout.plural(bytes, "byte") end

---@param place? cush.HostPlace
---@return boolean
local function lacks_sizeof(place) return place ~= nil and not (place.source or "sizeof"):find("sizeof") end

local SIZES = { [2] = true, [4] = true, [8] = true, [16] = true }
local PAST = { read = "read", write = "wrote" }

---@param m cush.Message
---@return string?
local function hint_for_overrun(m)
  local a = m.allocation
  if not a or a.freed or a.bytes == 0 or m.offset_bytes ~= 0 or m.access_bytes % a.bytes ~= 0 then return nil end
  local ratio = m.access_bytes // a.bytes
  if not SIZES[ratio] or not lacks_sizeof(a.at) or a.at.source:find("new") then return nil end
  return ("hint: that is %d times its size; is a sizeof missing%s?"):format(ratio, on_line(m, a.at))
end

---@type table<string, fun(m: cush.Message): ...: string?>
local SENTENCES = {}

local DOUBTS = {
  value = "hint: fill the array with a kernel, or copy it from the host",
  count = "hint: the size counts bytes; is a sizeof missing?",
  early = "hint: call cudaEventSynchronize on it first",
}

function SENTENCES.api(m)
  local call = explain.call_name(m.call)
  if m.cause == "unsupported" then return m.reason, "the program was stopped there" end
  if m.cause == "fault" then
    return ("%s failed: %s"):format(call, m.reason), "hint: --check full runs the kernels in the simulator"
  end
  if DOUBTS[m.cause] then return ("%s succeeds, but %s"):format(call, m.reason), DOUBTS[m.cause] end
  if m.cause == "output" then return m.reason, "hint: call cudaDeviceSynchronize() before main returns" end
  return ("%s failed with %s: %s"):format(call, m.status, m.reason)
end

SENTENCES["out-of-bounds"] = function(m)
  local a, who = m.allocation, m.cause == "host" and "the host" or explain.call_name(m.call)
  local operand = m.operand and " for " .. m.operand or ""
  if not a then
    return ("%s was given %s%s"):format(who, m.offset_bytes == 0 and "a null pointer" or "the host's memory", operand)
  end
  local what = ("%s %s %s"):format(who, m.status and "would " .. m.action or PAST[m.action], counted(m.access_bytes))
  local from = m.offset_bytes ~= 0 and (" at byte %d"):format(m.offset_bytes) or ""
  local holds = a.freed and "was freed" or "holds " .. counted(a.bytes)
  return ("%s%s of %s%s, which %s"):format(what, from, name_of(m), operand, holds), origin_line(m), hint_for_overrun(m)
end

---@param m cush.Message
---@return string?
local function hint_for_blank(m)
  local upload = m.allocation.blank_upload
  return upload and ("%s%s brought bytes that the host had never written")
    :format(explain.call_name(upload.call), on_line(m, upload.at))
end

function SENTENCES.uninitialized(m)
  local call = explain.call_name(m.call)
  if m.operand then
    return ("%s read byte %d of %s for %s, which nothing had written")
      :format(call, m.offset_bytes, name_of(m), m.operand),
      origin_line(m), hint_for_blank(m)
  end
  if m.cause == "short" then
    local is_count = SIZES[m.allocation.bytes // m.copied_bytes] and lacks_sizeof(m.at)
    return ("%s fetched only %d of the %s of %s,")
      :format(call, m.copied_bytes, counted(m.allocation.bytes), name_of(m)),
      ("and the host read byte %d of its own array%s, which nothing had written")
        :format(m.offset_bytes, on_line(m, m.other.at)),
      is_count and DOUBTS.count or nil
  end
  return ("%s fetched %s of %s that nothing had written,"):format(call, counted(m.blank_bytes), name_of(m)),
    ("and the host read byte %d%s"):format(m.offset_bytes, on_line(m, m.other.at)), origin_line(m), hint_for_blank(m)
end

---@param m cush.Message
---@param party cush.HostCall
---@return string
local function agent(m, party)
  local inside = party.inside
  if not inside then return explain.call_name(party.call) .. on_line(m, party.at) end
  return ("%s%s, launched%s,"):format(inside.kernel, on_line(m, inside), on_line(m, party.at))
end

function SENTENCES.race(m)
  local other = m.other --[[@as cush.HostCall]]
  local first = ("%s %s byte %d of %s,"):format(agent(m, m), PAST[m.action], m.offset_bytes, name_of(m))
  if m.cause == "host" then
    return first, ("while %s may still have been %s it")
      :format(agent(m, other), other.action == "read" and "reading" or "writing"),
      origin_line(m), "hint: wait for that first, with cudaStreamSynchronize or cudaDeviceSynchronize"
  end
  return first, ("and %s %s it in another stream, with nothing to order the two")
    :format(agent(m, other), PAST[other.action]),
    origin_line(m), "hint: use one stream, or record an event after the first and wait for it with cudaStreamWaitEvent"
end

SENTENCES["host-access"] = function(m)
  local who = m.call and explain.call_name(m.call) .. " was given" or "the host used"
  return ("%s a pointer to byte %d of %s, which is device memory; the program cannot go on")
    :format(who, m.offset_bytes, name_of(m)),
    origin_line(m), not m.call and "hint: copy it with cudaMemcpy, or allocate it with cudaMallocManaged" or nil
end

local FREERS = { device = "cudaFree", managed = "cudaFree", pinned = "cudaFreeHost" }

SENTENCES["bad-free"] = function(m)
  local call, a = m.call == "free" and "free or delete" or explain.call_name(m.call), m.allocation
  if m.cause == "twice" then
    return ("%s was given %s, which was freed before"):format(call, name_of(m)), origin_line(m)
  end
  if m.cause == "inside" then
    return ("%s was given a pointer to byte %d of %s, and not to its start"):format(call, m.offset_bytes, name_of(m)),
      origin_line(m)
  end
  if m.cause == "foreign" or not a then
    return ("%s was given a pointer that %s did not allocate for it")
      :format(call, m.call == "free" and "the host" or "CUDA")
  end
  return ("%s was given %s, which is CUDA's %s memory"):format(call, name_of(m), a.memory), origin_line(m),
    not a.freed and "hint: free it with " .. FREERS[a.memory] or nil
end

function SENTENCES.leak(m)
  return ("%d allocations of %s pile up, %s in all, and none is freed")
    :format(m.leaked_count, name_of(m), counted(m.leaked_bytes)),
    ("hint: call %s on each after its last use, or allocate it once"):format(FREERS[m.allocation.memory])
end

function SENTENCES.unread(m)
  return ("%s wrote to %s, and nothing ever read the result"):format(m.writer, name_of(m)), origin_line(m),
    "hint: if the host needs it, fetch it with cudaMemcpy"
end

function SENTENCES.timeout(m) return m.reason end

local CRASHES = {
  abort = "the host's code aborted", division = "the host's code divided an integer by zero",
  instruction = "the host's code ran an illegal instruction, as at the end of a function that lacks its return",
  stack = "the host's code ran out of stack", null = "the host's code used a null pointer",
}

function SENTENCES.crash(m)
  local text = m.reason or CRASHES[m.cause] or ("the host's code used address 0x%x, which it may not"):format(m.address)
  return text .. (m.call and ", in " .. explain.call_name(m.call) or ""),
    m.cause == "stack" and "hint: look for a large local array, which could be a std::vector, or an endless recursion"
      or nil
end

--- The lines that are not nil, with hints last.
---@param ... string?
---@return string
local function joined(...)
  local lines, hints = {}, {}
  for i = 1, select("#", ...) do
    local line = select(i, ...)
    if line then table.insert(line:find("^hint: ") and hints or lines, line) end
  end
  return table.concat(table.move(hints, 1, #hints, #lines + 1, lines), "\n")
end

--- The message for a mistake on the host.
---@param m cush.Message
---@return string
function explain.host(m)
  local outcome = m.status and (m.kind == "api" and "" or ("it failed with %s, and "):format(m.status))
    .. (m.was_checked and "the program ended after that" or "the program never looked")
  local lines = table.pack(SENTENCES[m.kind](m))
  lines[lines.n + 1] = outcome
  return joined(table.unpack(lines, 1, lines.n + 1))
end

---@param sizes integer[]
---@return string
local function shape_text(sizes)
  if sizes[2] == 1 and sizes[3] == 1 then return tostring(sizes[1]) end
  return ("dim3(%s)"):format(table.concat(sizes, ", ", 1, sizes[3] > 1 and 3 or 2))
end

--- The upper half of a pointer that nothing has written, as src/runtime/marks.h has them.
local BLANK_HALVES = { [0xfefefefe] = true, [0xfefefeff] = true, [0xffd9c3a5] = true, [0xffd9c3a6] = true }

--- A hint that is better than the kernel's own, since it knows the host's side.
---@param m cush.Message
---@return string?
local function hint_for_kernel(m)
  local a, array = m.allocation, m.array
  if m.cause == "wild" and BLANK_HALVES[m.offset_bytes >> 32] then
    return "hint: that pointer was never given a value"
  end
  if m.cause == "wild" and not a and m.offset_bytes >= 0 and m.offset_bytes < 1 << 47 then
    return "hint: a kernel cannot reach the host's memory; pass a copy that cudaMalloc and cudaMemcpy made"
  end
  if not (a and array and array.element_type and array.element_bytes > 1) or array.start_bytes then return nil end
  local size, greatest = array.element_bytes, m.greatest_offset_bytes // array.element_bytes
  local question = ("is `sizeof(%s)` missing"):format(array.element_type)
  if m.cause == "range" and greatest < a.bytes and 2 * greatest >= a.bytes
    and (size > 2 or greatest + 1 == a.bytes) then
    return ("hint: %s is %s; %s%s?")
      :format(counted(a.bytes), layout.plural(a.bytes // size, array.element_type), question, on_line(m, a.at))
  end
  if m.kind == "uninitialized" and a.written_start_bytes * size == a.bytes and not a.blank_upload then
    return ("hint: only its first %s were written; %s from a cudaMemcpy or a cudaMemset?")
      :format(counted(a.written_start_bytes), question)
  end
  if a.pitch_bytes and m.kind ~= "race" then
    return ("hint: its rows are %d bytes apart, which is the pitch that %s gave"):format(a.pitch_bytes, a.call)
  end
end

--- Adds the host's side to the message of a kernel's finding.
---@param m cush.Message
---@param launch cush.ReportedLaunch
---@return string
function explain.kernel(m, launch)
  local a = m.allocation
  local shape = { shape_text(launch.grid), shape_text(launch.block), launch.shared > 0 and launch.shared or nil }
  local launched = ("launched%s as <<<%s>>>"):format(on_line(m, m.at), table.concat(shape, ", "))
  if launch.cluster then launched = ("%s, in clusters of %s"):format(launched, shape_text(launch.cluster)) end
  if a and origin_of(m) then
    local is_renamed = a.name and m.buffer and m.buffer ~= a.name
    local subject = is_renamed
      and ("%s %s %s, "):format(m.buffer, m.array and m.array.start_bytes and "points into" or "is", a.name)
      or (m.buffer or a.name or "it") .. (a.symbol and " is " or " was ")
    launched = ("%s%s; %s"):format(subject, origin_of(m), launched)
  end
  local facts, hint = m.message:match("^(.-)\n(hint: .*)")
  local upload = m.kind == "uninitialized" and a and hint_for_blank(m) or nil
  return joined(facts or m.message, launched, upload, hint_for_kernel(m) or not upload and hint or nil)
end

return explain
