-- Runs transactions of {guard, blocks}, each on its own, and answers with a code for each.
-- The script knows nothing of layouts: src/layout/plan.rs says what each part means.
local CONFLICT, DONE, OVERTAKEN, SKIPPED = 0, 1, 2, 4
local call = redis.call
local overtaken

local function matches(found, expected)
  for i = 1, #expected do
    if (found[i] or '') ~= expected[i] then return false end
  end
  return true
end

local tests = {
  exists = function(key) return call('EXISTS', key) == 1 end,
  missing = function(key) return call('EXISTS', key) == 0 end,
  count = function(key, count, but)
    return call('HLEN', key) - (call('HGET', key, but) and 1 or 0) == tonumber(count)
  end,
  score = function(key, member, score) return tonumber(call('ZSCORE', key, member)) == tonumber(score) end,
  fields = function(key, names, values) return matches(call('HMGET', key, unpack(names)), values) end,
  session = function(key, names, values, planned)
    names[#names + 1] = 'lastAccessedTime'
    local found = call('HMGET', key, unpack(names))
    local last = found[#names]
    if not last or last == '' or not matches(found, values) then return false end
    if planned ~= '' then
      -- A JSON time is its digits, and a serialized Long ends in its value.
      overtaken = (tonumber(last) or struct.unpack('>i8', last:sub(-8))) > tonumber(planned)
    end
    return true
  end,
  -- The empty member shows whether the set is new. As the first write, this also makes a full Redis refuse.
  receipt = function(key, receipt, kept)
    local added = call('SADD', key, receipt, '')
    if added == 2 then call('PEXPIRE', key, kept) end
    return added > 0
  end,
}

-- An ACL that denies the channel must not cut a write in half.
local function publish(_, channel, message) redis.pcall('PUBLISH', channel, message) end

local function starts(text, start) return text:sub(1, #start) == start end

-- Counts are added up over the call and written at its end.
local tallies = {}

local own = {
  ['@count'] = function(totals, minutes, kind, minute, kept)
    local field = minute .. ':' .. kind
    tallies[minutes .. field] = tallies[minutes .. field] or { 0, totals, kind, minutes, field, kept }
    tallies[minutes .. field][1] = tallies[minutes .. field][1] + 1
  end,
  ['@publish'] = publish,
  ['@wake'] = function(key, pause, channel, message)
    if call('SET', key, '', 'NX', 'PX', pause) then publish(key, channel, message) end
  end,
  ['@discard'] = function(key, bin)
    if call('EXISTS', key) == 1 then
      call('RENAME', key, bin)
      call('DEL', bin)
    end
  end,
  ['@outlast'] = function(key, time)
    if call('PTTL', key) < tonumber(time) then call('PEXPIRE', key, time) end
  end,
  ['@trim'] = function(key, twin, score)
    local members = call('ZRANGEBYSCORE', key, '-inf', score, 'LIMIT', 0, 2)
    if #members > 0 then
      call('ZREM', key, unpack(members))
      call('ZREM', twin, unpack(members))
    end
  end,
  -- Packs the value of `first`, and then each field under `prefix` that is not reserved.
  ['@snapshot'] = function(hash, snapshot, kept, first, prefix, reserved_name, ...)
    local fields, items, reserved_starts = call('HGETALL', hash), { '' }, { ... }
    for i = 1, #fields, 2 do
      local name = fields[i]:sub(#prefix + 1)
      local is_data = starts(fields[i], prefix) and name ~= reserved_name and fields[i + 1] ~= ''
      for _, start in ipairs(reserved_starts) do is_data = is_data and not starts(name, start) end
      if fields[i] == first then
        items[1] = fields[i + 1]
      elseif is_data then
        items[#items + 1] = name
        items[#items + 1] = fields[i + 1]
      end
    end
    call('SET', snapshot, cmsgpack.pack(items), 'PX', kept)
  end,
  -- `large` lists the stream's large entries, oldest first, each as its size and its id. Its member `sum`
  -- has their total as a negative score. The oldest go, with all before them, until the new one fits.
  ['@append_large'] = function(stream, large, cap, budget, field, text)
    local sum, bound = #text - (call('ZSCORE', large, 'sum') or 0), { 'MAXLEN', '~', cap }
    while sum > tonumber(budget) do
      local oldest = call('ZRANGE', large, 1, 1)[1]
      if not oldest then break end
      local size, time, sequence = oldest:match('(%d+) (%d+)-(%d+)')
      call('ZREM', large, oldest)
      sum, bound = sum - size, { 'MINID', '=', time .. '-' .. (sequence + 1) }
    end
    local id = call('XADD', stream, bound[1], bound[2], bound[3], '*', field, text)
    local newest = call('ZRANGE', large, -1, -1, 'WITHSCORES')[2]
    call('ZADD', large, -sum, 'sum', math.max(tonumber(newest or 0), 0) + 1, #text .. ' ' .. id)
  end,
  -- A full outbox takes no more, and counts what it drops. An empty one takes an event of any size.
  ['@enqueue'] = function(outbox, letters, stats, most, most_bytes, id, event, due)
    local waiting = call('ZCARD', outbox)
    local bytes = #event + (waiting > 0 and math.max(tonumber(call('HGET', stats, 'letter_bytes') or 0), 0) or 0)
    if waiting >= tonumber(most) or (waiting > 0 and bytes > tonumber(most_bytes)) then
      call('HINCRBY', stats, 'dropped', 1)
    else
      call('HSET', stats, 'letter_bytes', bytes)
      call('HSET', letters, id, event)
      call('ZADD', outbox, due, id)
    end
  end,
}

local function holds(test) return tests[test[1]](unpack(test, 2)) end

local function run(guard, blocks)
  overtaken = false
  for _, test in ipairs(guard) do
    if not holds(test) then
      -- A write that has run before may have spoilt its own guard.
      local last = guard[#guard]
      return last[1] == 'receipt' and call('SISMEMBER', last[2], last[3]) == 1 and DONE or CONFLICT
    end
  end
  local skipped = false
  for _, block in ipairs(blocks) do
    local latest_only, test, commands = unpack(block)
    if not (latest_only and overtaken) then
      if test and not holds(test) then
        skipped = true
      else
        for _, command in ipairs(commands) do
          local special = own[command[1]]
          if special then special(unpack(command, 2)) else call(unpack(command)) end
        end
      end
    end
  end
  return DONE + (overtaken and OVERTAKEN or 0) + (skipped and SKIPPED or 0)
end

local codes = {}
for i, transaction in ipairs(cmsgpack.unpack(ARGV[1])) do codes[i] = run(transaction[1], transaction[2]) end
for _, tally in pairs(tallies) do
  local count, totals, kind, minutes, field, kept = unpack(tally)
  call('HINCRBY', totals, kind, count)
  if call('HINCRBY', minutes, field, count) == count then call('PEXPIRE', minutes, kept) end
end
return codes
