--- edit(k): a kernel's source, or a file, in the user's editor.
local args = require("cush.base.args")
local core = require("cush.core")
local kernel = require("cush.cuda.kernel")
local module = require("cush.module")

--- The file of each edit that has not compiled yet.
---@type table<cush.Kernel, string>
local drafts = {}

---@param word string
---@return string
local function quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end

--- Writes the source in a new folder that only the user can enter.
---@param source string
---@return string path
local function write_draft(source)
  local maker <close> = assert(io.popen('mktemp -d -- "${TMPDIR:-/tmp}/cush-XXXXXX" 2>&1'))
  local answer = maker:read("a"):gsub("\n$", "")
  local path = (answer:find("^/") and "" or "./") .. answer .. "/kernel.cu" -- never an option of the editor's
  local file = io.open(path, "wb")
  if not file then args.fail("edit: cannot make a temporary file: %s", answer) end
  ---@cast file file*
  local problem = select(2, file:write(source)) or select(2, file:close())
  if problem then args.fail("edit: cannot write %s: %s", path, problem) end
  return path
end

---@param k cush.Kernel
local function discard_draft(k)
  os.remove(drafts[k])
  os.remove(drafts[k]:match("^(.*)/"))
  drafts[k] = nil
end

--- The variable holds a command, so it may have arguments, as in `code --wait`.
---@param path string
---@return string? problem
local function run_editor(path)
  local editor = (os.getenv("VISUAL") or ""):match("%S.*") or (os.getenv("EDITOR") or ""):match("%S.*") or "vi"
  io.stdout:flush()
  local ok, how, code = os.execute(editor .. " " .. quote(path))
  if ok then return nil end
  if how == "exit" and code == 127 then return ("cannot run '%s'; set EDITOR to your editor"):format(editor) end
  return ("'%s' ended with %s %d"):format(editor, how == "exit" and "status" or "signal", code)
end

---@param path string
local function edit_file(path)
  local problem = run_editor((path:find("^/") and "" or "./") .. path)
  if problem then args.fail("edit: %s", problem) end
end

--- Opens a kernel's source in $VISUAL, $EDITOR or vi, and returns it compiled with the same options.
--- That of an imported kernel is its file; any other is a copy, which `edit(k)` opens again if it does
--- not compile. At the prompt, `edit(k)` alone also updates `k`. Given a path, it only opens that file.
---@param k cush.Kernel|cush.Launch|string
---@return cush.Kernel?
local function edit(k)
  if type(k) == "string" then return edit_file(args.text(k, "edit: the path")) end
  if getmetatable(k) == core.Launch then k = core.describe_launch(k --[[@as cush.Launch]]).kernel end
  if getmetatable(k) ~= kernel.Kernel then
    args.fail("edit: expected a kernel, as in edit(k), or a path; got %s", args.describe(k))
  end
  ---@cast k cush.Kernel
  local path, file = k.unit.request and k.unit.request.path, k.unit.signatures[k.number].file
  if path then
    edit_file(path)
    return module.reimport(k.unit)[k.name]
  end
  -- A whole program's kernel comes as PTX, and only the program's next run can compile it.
  if k.unit.is_ptx and not k.unit.request and file then return edit_file(file) end
  local original = module.source_of(k)
  if not (drafts[k] and core.read_regular_file(drafts[k])) then drafts[k] = write_draft(original) end
  path = drafts[k]
  local problem = run_editor(path)
  local source = core.read_regular_file(path)
  if source and not problem then
    local ok, result = pcall(module.recompile, k, { source = source }, "edit")
    if ok then
      discard_draft(k)
      return result
    end
    error(("%s\nYour text is kept in %s, and editing this kernel again opens it."):format(result, path), 0)
  end
  if source == original or not source then discard_draft(k) end
  local rest = drafts[k] and "; your text is kept in " .. path or ""
  args.fail("edit: %s%s", problem or ("the editor removed " .. path), rest)
  return k
end

return edit
