-- Runs several reads in one call. Spin flattens replies, so each is led by its length.
-- It stops once it has read this much, so as not to hold Redis up, and the caller asks for the rest.
local ENOUGH_BYTES = 1000000

-- `Read` in src/layout/operation.rs says what each of these does.
local reads = {}

function reads.stream_page(read)
  local command, from, to = 'XRANGE', '-', '+'
  if read.newest_first then command, from, to = 'XREVRANGE', '+', '-' end
  local items, left, after = {}, tonumber(read.bytes), read.after
  while #items < 2 * read.count and left > 0 do
    local entry = redis.call(command, read.stream, after and '(' .. after or from, to, 'COUNT', 1)[1]
    if not entry then break end
    items[#items + 1] = entry[1]
    items[#items + 1] = entry[2][2]
    after, left = entry[1], left - #entry[2][2]
  end
  return items
end

local replies, bytes = {}, 0
for i, read in ipairs(cmsgpack.unpack(ARGV[1])) do
  local reply = read.call and reads[read.call](read) or redis.call(unpack(read))
  if type(reply) ~= 'table' then reply = { reply } end
  replies[i] = { #reply, reply }
  for _, item in ipairs(reply) do
    if type(item) == 'string' then bytes = bytes + #item end
  end
  if bytes > ENOUGH_BYTES then break end
end
return replies
