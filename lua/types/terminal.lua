---@meta cush.terminal
--- Line editing and history through GNU Readline: src/shell/terminal.c. Only the prompt has it.

---@class cush.terminal
---@field is_terminal boolean whether standard input is one
local terminal = {}

--- Lets the user edit a line. A paste may make it several lines.
---@param prompt string
---@param complete fun(before_cursor: string): string?, string[]? as cush.prompt.complete
---@return string|false|nil line false after Ctrl-C, and nil at the end of input
function terminal.read(prompt, complete) end

--- Adds an entry to those that the arrow keys recall, in this run and in later ones.
---@param entry string
function terminal.remember(entry) end

--- Forgets any Ctrl-C, which otherwise goes on stopping the user's code.
function terminal.begin_entry() end

---@return string? path absolute; nil when the user has no home
function terminal.config_folder() end

--- What src/shell/survey.c finds for --doctor. A version is 1000 x major + 10 x minor.
---@class cush.Survey
---@field driver_version integer 0 when there is no driver
---@field runtime_version integer
---@field gpus string[]
---@field gpu_problem? string
---@field nvrtc? string its path
---@field nvrtc_version? integer
---@field nvrtc_problem? string
---@field include? string the folder of the toolkit's headers
---@field has_libdw boolean
---@field cache? string
---@field cache_problem? string

return terminal
