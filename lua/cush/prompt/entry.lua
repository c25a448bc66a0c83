--- Turns what was typed at the prompt into a chunk.
local docs = require("cush.prompt.docs")
local errors = require("cush.base.errors")
local locals = require("cush.prompt.locals")
local tokens = require("cush.base.tokens")

local entry = {}

local CHUNK_NAME = "=prompt"

---@param text string
---@return string? problem
local function syntax_problem(text) return select(2, load(text, CHUNK_NAME, "t")) end

--- Statements and then an expression, on a line of its own or after a `;`, return that expression.
---@param text string
---@return string?
local function returning_last(text)
  local list = tokens.split(text)
  for at = #list, 2, -1 do
    local token, before = list[at], list[at - 1]
    local is_apart = before.text == ";" or text:sub(before.to + 1, token.from):find("\n")
    -- A name or a number cannot go on with a statement that is whole, as `(` or `-` would.
    if token.depth == 0 and is_apart and (before.text == ";" or token.kind == "name" or token.kind == "number") then
      local whole = text:sub(1, token.from - 1) .. "return " .. text:sub(token.from)
      return not syntax_problem(whole) and whole or nil
    end
  end
end

---@class cush.Entry
---@field chunk? function
---@field is_silent? boolean whether it ends with `;`
---@field problem? string why there is no chunk
---@field is_command? boolean it is not Lua
---@field stands_for? string the Lua that is shown for it
---@field is_unfinished? boolean whether more lines could mend that

---@param text string
---@param problem string as statements
---@param as_expression string
---@return cush.Entry
local function refusal(text, problem, as_expression)
  local problems = ("%s\n%s\n"):format(problem, as_expression)
  -- Only a backslash carries a quoted string on to the next line.
  local is_open_string = problems:find("unfinished string near <eof>\n") and not text:find("\\z?%s*$")
  local is_python = text:find("^%s*for%s[^\n]*:%s*$") or text:find("^%s*if%s[^\n]*:%s*$")
  local is_unfinished = not is_open_string and not is_python and problems:find("<eof>\n") ~= nil
  return { problem = is_unfinished and problem or errors.describe_syntax(problem, text), is_unfinished = is_unfinished }
end

--- Loads the text as an expression if it is one, and otherwise as statements.
---@param text string
---@return cush.Entry
function entry.parse(text)
  local as_expression, code = syntax_problem("return " .. text), "return " .. text
  if as_expression then
    local problem = syntax_problem(text)
    local is_open = problem and problem:find("<eof>$") and not problem:find("syntax error")
    code = not is_open and returning_last(text) or text
    if problem and code == text then return refusal(text, problem, as_expression) end
  end
  local list = tokens.split(text)
  if #list == 0 and ("\n" .. text):find("\n%s*%-%-%-%f[^-][^\n]*$") then
    return { problem = "a --- comment has nothing under it", is_unfinished = true }
  end
  local chunk, problem = locals.load(code, CHUNK_NAME)
  if chunk then docs.remember(text, chunk) end
  return { chunk = chunk, problem = problem, is_silent = #list > 0 and list[#list].text == ";" }
end

return entry
