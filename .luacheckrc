-- Redis's scripts. bench/ has settings of its own.
std = "lua51"
read_globals = { "ARGV", "KEYS", "cmsgpack", "redis", "struct" }
