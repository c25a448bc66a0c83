--- Keeps what nvcc made in the disk cache, for as long as no file behind it changes. The compiler itself
--- lists those files.
local core = require("cush.core")
local plan = require("cush.nvcc.plan")
local system = require("cush.base.system")

local cache = {}

--- These change what the compilers do.
local VARIABLES = {
  "PATH", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
  "LIBRARY_PATH",
}

---@class cush.CacheEntry
---@field key string
---@field folder string from which relative paths count
---@field bytes? string on a hit
---@field facts any plain data that was stored with them
---@field stamps table<string, string> by path; "" for a file that must stay absent
---@field started_ns integer
---@field is_steady boolean no file was saved while the compiler ran
local Entry = {}
Entry.__index = Entry

---@param path string
---@return string stamp
---@return integer changed_ns
function Entry:stamp_of(path)
  local stamp, changed_ns = core.stamp(path:find("^/") and path or self.folder .. "/" .. path)
  return stamp or "", changed_ns or 0
end

---@param settings table plain data that says what is made
---@param folder? string where the command was given, if not here
---@return cush.CacheEntry
function cache.open(settings, folder)
  local all = { core.version, folder or core.real_path(".") or "", settings, (core.stamp(plan.nvcc())) }
  for _, name in ipairs(VARIABLES) do all[name] = os.getenv(name) end
  local entry = { key = system.encode(all), folder = all[2], stamps = {}, started_ns = 0, is_steady = true }
  setmetatable(entry, Entry)
  local head, bytes = (core.cache_get(entry.key) or ""):match("^([^\n]+)\n(.*)")
  local known = head and system.decode(head)
  for path, stamp in pairs(known and known.stamps or {}) do known = entry:stamp_of(path) == stamp and known end
  if known then entry.bytes, entry.facts = bytes, known.facts end
  return entry
end

--- Call it before the compiler runs.
---@param temporary string a folder
function Entry:start(temporary)
  system.write(temporary .. "/started", "")
  self.started_ns = select(2, core.stamp(temporary .. "/started"))
end

--- Makes the entry depend on a file, or on its absence. Returns whether it exists.
---@param path string
---@return boolean
function Entry:watch(path)
  if not self.stamps[path] then
    local stamp, changed_ns = self:stamp_of(path)
    self.stamps[path], self.is_steady = stamp, self.is_steady and changed_ns <= self.started_ns
  end
  return self.stamps[path] ~= ""
end

--- Whether a header is the system's or the toolkit's.
---@param path string
---@return boolean
function cache.is_system(path)
  return (path:find("^/usr/include/") or path:find("^/usr/lib/") or path:find("/bin/../", 1, true)) ~= nil
end

--- Stores the entry. It also depends on every file that would be read in place of one of these if it appeared.
---@param files string[] that were read
---@param folders string[] that are searched
---@param facts any
---@param bytes string
function Entry:finish(files, folders, facts, bytes)
  local own_folders = {}
  for _, path in ipairs(files) do own_folders[path:match("^(.*)/") or "."] = not cache.is_system(path) or nil end
  for _, path in ipairs(files) do
    -- Make's format cannot hold every name.
    if not self:watch(path) then return end
    local names = { path:match("[^/]*$"), path:match("^.*/include/(.*)") }
    for _, folder in ipairs(folders) do
      names[#names + 1] = path:sub(1, #folder + 1) == folder .. "/" and path:sub(#folder + 2) or nil
    end
    for _, name in ipairs(names) do
      for _, folder in ipairs(folders) do self:watch(folder .. "/" .. name) end
    end
    for folder in pairs(cache.is_system(path) and {} or own_folders) do self:watch(folder .. "/" .. names[1]) end
  end
  if not self.is_steady then return end
  core.cache_put(self.key, system.encode({ stamps = self.stamps, facts = facts }) .. "\n" .. bytes)
end

--- Reads what `-MD -MT all` wrote.
---@param lists string[] the paths of files in Make's format
---@return string[]
function cache.headers_in(lists)
  local paths = {}
  for _, list in ipairs(lists) do
    local text = (system.read(list) or ""):gsub("^all:", ""):gsub("\\\n", " "):gsub("%$%$", "$")
    for word in text:gsub("\\([ #\t])", plan.disguise):gmatch("%S+") do paths[#paths + 1] = plan.reveal(word) end
  end
  return paths
end

return cache
