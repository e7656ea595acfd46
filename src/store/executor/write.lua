-- Runs transactions of {guard, blocks, receipt}, each on its own, and answers with a code for each.
-- src/layout/plan.rs says what each part means, and src/layout/operation.rs what each test and operation does.
local CONFLICT, DONE, OVERTAKEN, SKIPPED = 0, 1, 2, 4
-- Lua can unpack only so many values into one call.
local MAX_ARGUMENTS = 2000
local call = redis.call
local overtaken

local function call_in_pieces(command, key, arguments)
  for first = 1, #arguments, MAX_ARGUMENTS do
    call(command, key, unpack(arguments, first, math.min(first + MAX_ARGUMENTS - 1, #arguments)))
  end
end

local function push(list, name, value)
  list[#list + 1] = name
  list[#list + 1] = value
end

-- Tests

local tests = {}

-- Whether each field has its value, where empty stands for missing. Also gives the last value that was found.
local function has_values(key, fields, extra_name)
  local found
  for first = 1, #fields, MAX_ARGUMENTS do
    local names, last = {}, math.min(first + MAX_ARGUMENTS - 1, #fields)
    for i = first, last, 2 do names[#names + 1] = fields[i] end
    names[#names + 1] = extra_name
    found = call('HMGET', key, unpack(names))
    for i = first, last, 2 do
      if (found[(i - first) / 2 + 1] or '') ~= fields[i + 1] then return false end
    end
  end
  return true, found[#found]
end

function tests.missing(test) return call('EXISTS', test.key) == 0 end

function tests.has_field(test) return call('HGET', test.key, test.field) ~= false end

function tests.fields(test) return (has_values(test.key, test.fields)) end

function tests.session(test)
  local matches, accessed = has_values(test.key, test.fields, 'lastAccessedTime')
  if not matches or not accessed or accessed == '' then return false end
  if test.accessed then
    -- A JSON time is its digits, and a serialized Long ends in its value.
    overtaken = (tonumber(accessed) or struct.unpack('>i8', accessed:sub(-8))) > tonumber(test.accessed)
  end
  return true
end

function tests.field_count(test)
  return call('HLEN', test.key) - (call('HGET', test.key, test.except) and 1 or 0) == tonumber(test.count)
end

function tests.score(test) return tonumber(call('ZSCORE', test.key, test.member)) == tonumber(test.score) end

function tests.tracked(test) return call('EXISTS', test.key) == 1 or call('ZSCORE', test.due, test.handle) ~= false end

function tests.evicted(test) return call('EXISTS', test.key) == 0 and call('ZSCORE', test.due, test.handle) ~= false end

-- Hashes and their snapshots

local operations = {}

-- As in src/session/attribute.rs.
local HANDLE, PREFIX, RESERVED_NAME = 'sessionAttr:edge.handle', 'sessionAttr:', 'PRINCIPAL_NAME_INDEX_NAME'
local RESERVED_PREFIXES = { 'edge.', 'SPRING_SECURITY_', 'org.springframework.' }

local function belongs_in_snapshot(field)
  local name = field:sub(#PREFIX + 1)
  if field:sub(1, #PREFIX) ~= PREFIX or name == RESERVED_NAME then return false end
  for _, start in ipairs(RESERVED_PREFIXES) do
    if name:sub(1, #start) == start then return field == HANDLE end
  end
  return true
end

-- Writes only what differs, so that Redis's log and its replicas get no more than that.
local function compare_snapshot(operation)
  local old, kept = call('HGETALL', operation.snapshot), {}
  for i = 1, #old, 2 do kept[old[i]] = old[i + 1] end
  local fields, set, remove = call('HGETALL', operation.hash), {}, {}
  for i = 1, #fields, 2 do
    local field, value = fields[i], fields[i + 1]
    if value ~= '' and belongs_in_snapshot(field) then
      if kept[field] ~= value then push(set, field, value) end
      kept[field] = nil
    end
  end
  for field in pairs(kept) do remove[#remove + 1] = field end
  call_in_pieces('HSET', operation.snapshot, set)
  call_in_pieces('HDEL', operation.snapshot, remove)
  call('PEXPIRE', operation.snapshot, operation.ttl)
  if #old == 0 then call('DEL', operation.old_snapshot) end
end

local function mirror_in_snapshot(operation)
  local set, remove = {}, {}
  for i = 1, #operation.set, 2 do
    local field, value = operation.set[i], operation.set[i + 1]
    if value ~= '' and belongs_in_snapshot(field) then push(set, field, value) end
  end
  for _, field in ipairs(operation.remove) do
    if belongs_in_snapshot(field) then remove[#remove + 1] = field end
  end
  call_in_pieces('HSET', operation.snapshot, set)
  if operation.mode == 'create' then
    call('PEXPIRE', operation.snapshot, operation.ttl)
  else
    call_in_pieces('HDEL', operation.snapshot, remove)
  end
end

function operations.write_fields(operation)
  if not overtaken then
    for i = 1, #operation.activity, 2 do push(operation.set, operation.activity[i], operation.activity[i + 1]) end
  end
  call_in_pieces('HSET', operation.hash, operation.set)
  call_in_pieces('HDEL', operation.hash, operation.remove)
  if operation.mode == 'create' or (operation.mode == 'mirror' and call('EXISTS', operation.snapshot) == 1) then
    mirror_in_snapshot(operation)
  elseif operation.mode then
    compare_snapshot(operation)
  end
end

-- Redis counts its RENAMEs, which tells a search whether Spring has changed an id meanwhile. Ours stay out of that
-- count, unless the new name is taken or an ACL denies RENAMENX. False if there is no such key.
local function rename(from, to)
  local reply = redis.pcall('RENAMENX', from, to)
  if reply == 1 then return true end
  if call('EXISTS', from) == 0 then return false end
  call('RENAME', from, to)
  return true
end

function operations.rename(operation) rename(operation.from, operation.to) end

function operations.discard(operation)
  if rename(operation.key, operation.bin) then call('DEL', operation.bin) end
end

function operations.move_snapshot(operation)
  if not rename(operation.from, operation.snapshot) then
    call('DEL', operation.old_from)
    compare_snapshot(operation)
  end
end

function operations.drop_snapshot(operation)
  if call('DEL', operation.snapshot) == 0 then call('DEL', operation.old_snapshot) end
end

function operations.convert_snapshot(operation)
  local packed = call('GET', operation.old_snapshot)
  if not packed then return end
  if call('EXISTS', operation.snapshot) == 0 then
    local items = cmsgpack.unpack(packed)
    local set = { HANDLE, items[1] }
    for i = 2, #items, 2 do push(set, PREFIX .. items[i], items[i + 1]) end
    call_in_pieces('HSET', operation.snapshot, set)
    call('PEXPIRE', operation.snapshot, operation.ttl)
  end
  call('DEL', operation.old_snapshot)
end

-- Records and lists

function operations.write_record(operation)
  local epoch = operation.epoch_from and call('HGET', operation.epoch_from, 'epoch')
  if epoch then push(operation.set, 'epoch', epoch) end
  call('HSET', operation.record, unpack(operation.set))
end

function operations.raise_epoch(operation)
  if tonumber(call('HGET', operation.stats, 'epoch') or 0) < tonumber(operation.epoch) then
    call('HSET', operation.stats, 'epoch', operation.epoch)
  end
end

function operations.extend_life(operation)
  if call('PTTL', operation.key) < tonumber(operation.ttl) then call('PEXPIRE', operation.key, operation.ttl) end
end

function operations.join_sorted_set(operation)
  local is_new = call('ZADD', operation.key, 0, operation.member) == 1
  if is_new or operation.renews then operations.extend_life(operation) end
end

function operations.prune(operation)
  local handles = call('ZRANGEBYSCORE', operation.due, '-inf', operation.time, 'LIMIT', 0, 2)
  call_in_pieces('ZREM', operation.due, handles)
  call_in_pieces('ZREM', operation.handles, handles)
end

-- Events

-- Counts are added up over the call and written at its end.
local tallies = {}

function operations.count(operation)
  local name = operation.activity .. operation.minute .. operation.kind
  tallies[name] = tallies[name] or operation
  tallies[name].count = (tallies[name].count or 0) + 1
end

local function write_tallies()
  for _, tally in pairs(tallies) do
    call('HINCRBY', tally.stats, tally.kind, tally.count)
    if call('HINCRBY', tally.activity, tally.minute .. ':' .. tally.kind, tally.count) == tally.count then
      call('PEXPIRE', tally.activity, tally.ttl)
    end
  end
end

local maxmemory

-- There is no limit on a Redis that has none, or that does not tell it.
local function part_of_memory(parts)
  if not maxmemory then
    local info = redis.pcall('INFO', 'memory')
    maxmemory = type(info) == 'string' and tonumber(info:match('\nmaxmemory:(%d+)')) or 0
  end
  return maxmemory > 0 and maxmemory / parts or math.huge
end

local function max_length(operation)
  local fitting = math.floor(part_of_memory(operation.memory_parts) / 2 / operation.small_bytes)
  return math.max(1, math.min(tonumber(operation.max_length), fitting))
end

-- `sizes` lists the stream's large entries, oldest first, each as its size and its id. Its member `sum` has their total
-- as a negative score. This forgets the oldest until `more` bytes fit. It gives the new total and the least id to keep.
local function make_room(operation, more)
  local budget = math.min(tonumber(operation.max_large_bytes), part_of_memory(operation.memory_parts) / 2)
  local sum, least_id = more - (call('ZSCORE', operation.sizes, 'sum') or 0), nil
  while sum > budget do
    local oldest = call('ZRANGE', operation.sizes, 1, 1)[1]
    if not oldest then break end
    local size, time, sequence = oldest:match('(%d+) (%d+)-(%d+)')
    call('ZREM', operation.sizes, oldest)
    sum, least_id = sum - size, time .. '-' .. (sequence + 1)
  end
  return sum, least_id
end

function operations.append(operation)
  local size, sum, least_id = #operation.text, nil, nil
  if size > tonumber(operation.small_bytes) then sum, least_id = make_room(operation, size) end
  local bound = least_id and { 'MINID', '=', least_id } or { 'MAXLEN', '~', max_length(operation) }
  local id = call('XADD', operation.stream, bound[1], bound[2], bound[3], '*', operation.field, operation.text)
  if sum then
    local newest = call('ZRANGE', operation.sizes, -1, -1, 'WITHSCORES')[2]
    call('ZADD', operation.sizes, -sum, 'sum', math.max(tonumber(newest or 0), 0) + 1, size .. ' ' .. id)
  end
end

-- An ACL may deny XTRIM. The next entry then trims the stream.
function operations.trim(operation)
  if part_of_memory(operation.memory_parts) == math.huge then return end
  local sum, least_id = make_room(operation, 0)
  if least_id then
    call('ZADD', operation.sizes, -sum, 'sum')
    redis.pcall('XTRIM', operation.stream, 'MINID', least_id)
  end
  redis.pcall('XTRIM', operation.stream, 'MAXLEN', '~', max_length(operation))
end

-- What Redis needs for a delivery beside its event, and how large an outbox must be for `maxmemory` to matter.
local DELIVERY_OVERHEAD, SMALL_OUTBOX = 300, 16384

-- An empty outbox takes an event of any size.
local function has_room(operation, waiting, bytes)
  if waiting == 0 or not operation.max_count then return true end
  if waiting >= tonumber(operation.max_count) or bytes > tonumber(operation.max_bytes) then return false end
  local memory = bytes + waiting * DELIVERY_OVERHEAD
  return memory <= SMALL_OUTBOX or memory <= part_of_memory(operation.memory_parts)
end

function operations.enqueue(operation)
  local waiting, bytes = call('ZCARD', operation.outbox), #operation.event
  if waiting > 0 then bytes = bytes + math.max(tonumber(call('HGET', operation.stats, 'letter_bytes') or 0), 0) end
  if has_room(operation, waiting, bytes) then
    call('HSET', operation.stats, 'letter_bytes', bytes)
    call('HSET', operation.deliveries, operation.id, operation.event)
    call('ZADD', operation.outbox, operation.due, operation.id)
  else
    call('HINCRBY', operation.stats, 'dropped', 1)
  end
end

-- An ACL that denies the channel must not cut a write in half.
function operations.publish(operation) redis.pcall('PUBLISH', operation.channel, operation.message) end

function operations.publish_seldom(operation)
  if call('SET', operation.key, '', 'NX', 'PX', operation.pause) then operations.publish(operation) end
end

-- Transactions

local function has_run(receipt)
  if receipt.call == 'value' then return call('GET', receipt.key) == receipt.value end
  return call('SISMEMBER', receipt.key, receipt.name) == 1
end

-- False if it was there. The empty member shows whether the set is new. As the first write, this also makes a full
-- Redis refuse.
local function add_receipt(receipt)
  local added = call('SADD', receipt.key, receipt.name, '')
  if added == 2 then call('PEXPIRE', receipt.key, receipt.ttl) end
  return added > 0
end

local function run(guard, blocks, receipt)
  overtaken = false
  for _, test in ipairs(guard) do
    -- A write that has run before may have spoilt its own guard.
    if not tests[test.call](test) then return receipt and has_run(receipt) and DONE or CONFLICT end
  end
  if receipt and receipt.call == 'member' and not add_receipt(receipt) then return DONE end
  local skipped = false
  for _, block in ipairs(blocks) do
    local latest_only, test, steps = unpack(block)
    if not (latest_only and overtaken) then
      if test and not tests[test.call](test) then
        skipped = true
      else
        for _, step in ipairs(steps) do
          if step.call then operations[step.call](step) else call(unpack(step)) end
        end
      end
    end
  end
  return DONE + (overtaken and OVERTAKEN or 0) + (skipped and SKIPPED or 0)
end

-- A full Redis refuses a script's first write if that may take memory, and none after it. This one changes nothing.
if ARGV[2] == 'essential' then redis.pcall('ZREM', KEYS[1], '') end

local codes = {}
for i, transaction in ipairs(cmsgpack.unpack(ARGV[1])) do codes[i] = run(unpack(transaction)) end
write_tallies()
return codes
