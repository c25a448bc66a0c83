--- The sentences about a race, and the one hint that would mend it.
local scene = require("cush.cuda.scene")

local races = {}

local PAST, element, say, who = scene.PAST, scene.element, scene.say, scene.who

--- By what ends the copy.
local WAITS = {
  group = "its thread must commit it, and then wait until its group is done, before any barrier",
  mbarrier = "wait on its mbarrier first, for the phase that counts its bytes",
  ["bulk-group"] = "its thread must commit it, and then pass cp.async.bulk.wait_group, before any barrier",
  warpgroup = "its warpgroup must commit it, and then pass a wgmma.wait_group that covers it, before any barrier",
}

local BARRIERS = { warp = "__syncwarp()", block = "__syncthreads()", cluster = "cluster.sync()" }

--- The names that a line subscripts.
---@param party cush.Party
---@return string[]
local function arrays_of(party)
  local names = {}
  local code = (party.source or ""):gsub("//.*", "")
  if party.action == "write" then code = code:match("^(.*[%]%w_]%s*)[-+*/|&^]?=[^=]") or code end
  for name in code:gmatch("([%a_][%w_]*)%s*%[") do names[#names + 1] = name end
  return names
end

--- Dynamic shared memory is often cut into parts. Lines that reach one byte by different names may have been
--- meant for different parts.
---@param f cush.Finding
---@param other cush.Party
---@return boolean
local function has_two_names(f, other)
  local own, theirs = arrays_of(f), arrays_of(other)
  for _, name in ipairs(own) do
    for _, their_name in ipairs(theirs) do
      if name == their_name then return false end
    end
  end
  return f.array.is_dynamic and #own > 0 and #theirs > 0
end

---@param f cush.Finding
---@param other cush.Party
---@return string
local function hint_for_plain(f, other)
  local within = f.race.within
  local barrier = BARRIERS[within]
  if has_two_names(f, other) then
    return "the two lines use different names for these bytes; if those are separate parts of the dynamic shared "
      .. "memory, start the second after the whole of the first, counting in the first one's type"
  elseif f.race.has_wgmma and f.race.has_copy then
    return "a wgmma must come after the wait for its tile's copies, and the next copy after the wgmma's wait; "
      .. "between threads, each needs a barrier or an mbarrier too"
  elseif f.race.has_wgmma and barrier then
    return ("a wgmma reads what all warps wrote, and a wait covers only its own warpgroup; put a %s between "
      .. "the writes and the wgmma, and another between its wait and the next writes"):format(barrier)
  elseif f.race.has_copy and barrier then
    return ("a wait covers only its own thread's copies; other threads need a %s after it, and another before "
      .. "the next copy to that place"):format(barrier)
  elseif f.line == other.line and f.race.has_two_writers then
    return "give each thread its own element, or use an atomic such as atomicAdd"
  elseif within == "grid" then
    return "no barrier joins blocks; write to a second buffer, or do the later step in a second launch"
  elseif f.line == other.line then
    return ("read into a variable, and let all threads pass a %s before they write"):format(barrier)
  end
  return ("put a %s between the two, where all threads pass it; in a loop, on the way back too"):format(barrier)
end

---@param f cush.Finding
---@param other cush.Party
---@return string
local function hint_for(f, other)
  local fence = (f.race.within == "grid" or f.race.within == "cluster") and "__threadfence()" or "__threadfence_block()"
  if f.cause == "child" and f.race.is_of_parent then
    return "a child sees only what came before its launch; let the block pass a __syncthreads() before one thread "
      .. "launches. If an atomic picks that thread, put a __threadfence() on each side of it"
  elseif f.cause == "child" then
    return "only a stream orders two grids; put both in one stream, or launch the later into cudaStreamTailLaunch"
  elseif f.cause == "volatile" then
    return "the lanes of a warp need not run in step, even with volatile; put a __syncwarp() between each read "
      .. "and write"
  elseif f.cause == "strong" and f.action == "atomic" then
    return "an atomic of block scope does not protect against other blocks; use one for the device"
  elseif f.cause == "mixed" then
    return "volatile does not order a store with an atomic; if both count, order them with a barrier or a launch"
  elseif f.cause == "release" then
    return ("the signal on line %d tells only of what came before a fence; put a %s after the earlier access and "
      .. "before the signal, and another after the wait for it"):format(f.via.line, fence)
  elseif f.cause == "acquire" then
    return ("put a %s after the atomic or the wait that lets this thread go on"):format(fence)
  elseif f.cause == "lock" then
    return ("put a %s right after the lock is taken, on line %d"):format(fence, f.via.line)
  end
  return hint_for_plain(f, other)
end

local GAPS = {
  acquire = "before a signal that was seen but not acquired", lock = "under the same lock",
  proxy = "by a bulk copy, with no proxy fence between",
}

--- A block's shared memory is there only from its start to its end.
---@param s cush.Scene
local function say_absence(s)
  local f, other = s.finding, s.finding.other --[[@as cush.Party]]
  local has_ended = f.cause == "ended"
  say(s, "%s %s %s of block %s, which may %s by then", who(s), PAST[f.action], element(s),
    scene.coordinates(other.block, (f.child or s.launch).grid), has_ended and "have ended" or "not have started")
  scene.say_count(s)
  say(s, "hint: let all blocks pass a cluster.sync() %s use of another's shared memory",
    has_ended and "after the last" or "before the first")
end

---@param s cush.Scene
function races.explain(s)
  local f, other = s.finding, s.finding.other --[[@as cush.Party]]
  if f.cause == "ended" or f.cause == "unstarted" then return say_absence(s) end
  if f.cause == "accumulator" then
    say(s, "%s used a sum while the wgmma on line %d was still computing it", who(s), other.line or 0)
    scene.say_count(s)
    return say(s, "hint: commit the wgmma, and pass a wgmma.wait_group that covers it first")
  end
  local doer = f.race and (f.race.wait == "warpgroup" or f.cause == "proxy" and f.race.has_wgmma) and "wgmma" or "copy"
  f.race = f.race or { within = who(s):match("block.*") == who(s, other):match("block.*") and "block" or "grid" }
  say(s, "%s %s %s on line %d,", who(s), PAST[f.action], element(s), f.line or 0)
  if f.cause == "in-flight" then
    say(s, "while a %s it was in flight, which %s started on line %d",
      doer == "wgmma" and "wgmma that reads" or other.action == "write" and "copy into" or "copy from",
      who(s, other), other.line or 0)
  else
    say(s, "and %s %s it on line %d, %s", who(s, other), PAST[other.action], other.line or 0,
      f.cause == "proxy" and doer == "wgmma" and "by a wgmma, with no proxy fence between" or GAPS[f.cause]
      or "with nothing to order the two")
  end
  if f.count > 1 then say(s, "%d threads met such a race", f.count) end
  -- A barrier that fails explains the races around it.
  for _, each in ipairs(s.others) do
    if each.kind == "barrier" and each.severity == "error" and not each.source_lane then return end
  end
  say(s, "hint: %s", f.cause == "in-flight" and ("a barrier does not end a %s; %s"):format(doer, WAITS[f.race.wait])
    or f.cause == "proxy" and "each writer must pass a plain fence.proxy.async after its store, and before the barrier"
    or hint_for(f, other))
end

return races
