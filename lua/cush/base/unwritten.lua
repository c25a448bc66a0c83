--- Tells of elements that nothing has written, when the host is about to take them for values.
local core = require("cush.core")
local notices = require("cush.base.notices")

local unwritten = {}

--- Says which of a buffer's elements are so, if any are.
---@param b cush.Buffer
---@return string? text
---@return integer count
---@return integer first
function unwritten.describe(b)
  local count, first = core.unwritten(b)
  local text = count == b.count and "none of its elements was ever written"
    or count == 1 and ("its element %d was never written"):format(first)
    or ("%d of its %d elements were never written, from element %d on"):format(count, b.count, first)
  return count > 0 and text or nil, count, first
end

--- Warns at the prompt.
---@param b cush.Buffer
---@param operation string
---@return cush.Buffer b
function unwritten.heed(b, operation)
  local text = notices.is_at_prompt and unwritten.describe(b)
  if text then notices.tell(("warning: %s read a buffer, but %s"):format(operation, text)) end
  return b
end

---@param index integer
function core.hooks.unwritten(index)
  notices.tell(("warning: element %d of that buffer was never written"):format(index))
end

return unwritten
