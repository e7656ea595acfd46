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
  count = function(key, count) return call('HLEN', key) == tonumber(count) end,
  score = function(key, member, score) return tonumber(call('ZSCORE', key, member)) == tonumber(score) end,
  unreceipted = function(key, receipt) return call('SISMEMBER', key, receipt) == 0 end,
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
}

-- An ACL that denies the channel must not cut a write in half.
local function publish(_, channel, message) redis.pcall('PUBLISH', channel, message) end

-- Counts are added up over the call and written at its end.
local tallies = {}

local own = {
  ['@count'] = function(totals, minutes, kind, minute, kept)
    local field = minute .. ':' .. kind
    tallies[field] = tallies[field] or { 0, totals, kind, minutes, kept }
    tallies[field][1] = tallies[field][1] + 1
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
}

local function holds(test) return tests[test[1]](unpack(test, 2)) end

local function run(guard, blocks)
  overtaken = false
  for _, test in ipairs(guard) do
    if not holds(test) then return test[1] == 'unreceipted' and DONE or CONFLICT end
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
for field, tally in pairs(tallies) do
  local count, totals, kind, minutes, kept = unpack(tally)
  call('HINCRBY', totals, kind, count)
  call('HINCRBY', minutes, field, count)
  call('PEXPIRE', minutes, kept)
end
return codes
