---@meta cush.terminal
--- Line editing and history through GNU Readline: src/shell/terminal.c. Only the prompt has it.

---@class cush.terminal
---@field is_terminal boolean whether standard input is one
local terminal = {}

--- Lets the user edit a line. A paste may make it several lines.
---@param prompt string
---@return string|false|nil line false after Ctrl-C, and nil at the end of input
function terminal.read(prompt) end

--- Adds an entry to those that the arrow keys recall.
---@param entry string
function terminal.remember(entry) end

--- Creates the history file if need be, for the user alone to read.
---@return string? path nil when there is nowhere to write it
function terminal.history_path() end

return terminal
