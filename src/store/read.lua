-- Runs several reads in one call. Spin flattens replies, so each is led by its length.
-- It stops once it has read this much, so as not to hold Redis up, and the caller asks for the rest.
local ENOUGH_BYTES = 1000000
local bytes = 0

-- Up to `count` of a stream's entries, each as its id and its one value, and no more once they weigh `budget`.
local function page(stream, command, from, to, count, budget)
  local items, left = {}, tonumber(budget)
  while #items < 2 * count and left > 0 do
    local entry = redis.call(command, stream, from, to, 'COUNT', 1)[1]
    if not entry then break end
    items[#items + 1] = entry[1]
    items[#items + 1] = entry[2][2]
    from, left = '(' .. entry[1], left - #entry[2][2]
  end
  return items
end

local replies = {}
for i, command in ipairs(cmsgpack.unpack(ARGV[1])) do
  local reply = command[1] == '@page' and page(unpack(command, 2)) or redis.call(unpack(command))
  if type(reply) ~= 'table' then reply = { reply } end
  replies[i] = { #reply, reply }
  for _, item in ipairs(reply) do
    if type(item) == 'string' then bytes = bytes + #item end
  end
  if bytes > ENOUGH_BYTES then break end
end
return replies
