std = "lua54"
max_line_length = 120
include_files = { "lua/**/*.lua", "scripts/**/*.lua", "tests/**/*.lua", ".busted", ".luacheckrc" }

-- The shell gives its scripts the library as a global.
files["scripts"] = { read_globals = { "gpu" } }
files["tests"] = { std = "+busted", read_globals = { "gpu" } }
-- Definitions have no bodies.
files["lua/types"] = { unused_args = false }
