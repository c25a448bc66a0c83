std = "lua54"
max_line_length = 120
include_files = { "lua/**/*.lua", "scripts/**/*.lua", "tests/**/*.lua", ".busted", ".luacheckrc" }

-- The shell gives its scripts the library as a global.
files["scripts"] = { read_globals = { "gpu" } }
files["scripts/examples/project"] = { std = "+busted" }
files["tests"] = { std = "+busted", read_globals = { "gpu" } }
-- These are data: CUDA and tables of numbers, a case to a line.
for _, path in ipairs({ "tests/cases/*/*.lua", "tests/mistakes.lua", "tests/programs.lua", "tests/generate.lua" }) do
  files[path] = { max_line_length = false }
end
-- Definitions have no bodies.
files["lua/types"] = { unused_args = false }
