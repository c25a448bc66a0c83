--- Calls a function of the library, which must succeed or refuse the file by name. Any other error,
--- such as one of Lua's own from inside the library, is a fault. Returns the result, or nil.
---@param f function
---@param path string
---@param ... any
---@return any
return function(f, path, ...)
  local ok, result = pcall(f, path, ...)
  if ok then return result end
  local cause = result:match("^[^:]*attempt%.lua:%d+: [%l_]+: (.*)") or ""
  assert(cause:find(path, 1, true) and not cause:find("%c"), result)
end
