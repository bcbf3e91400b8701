-- These files are joined into one script, the twin of limiter.State in Go. It
-- makes the same changes to a state and works out no results: it replies with
-- the states as it found them, and Go replays the call on those.
--
-- Redis builds every function and table anew on each call, and that is most of
-- what a call costs. So a counter is three plain values (expires, used, aux),
-- and what few calls need is built only by those. Nothing assigns several
-- variables from one another at once, which miniredis gets wrong.

-- All numbers travel as big-endian unsigned integers, since Lua's own text
-- keeps only 14 digits. Times are Unix microseconds in seven bytes.
local binary = rawget(_G, 'struct')
if not binary then -- miniredis, which applications use in their tests
  binary = {}

  local function sizes(layout) return string.gmatch((string.gsub(layout, 'B', '1')), '%d') end

  function binary.pack(layout, ...)
    local values, bytes, i = {...}, {}, 0
    for size in sizes(layout) do
      i = i + 1
      for place = size - 1, 0, -1 do
        bytes[#bytes + 1] = math.floor(values[i] / 256 ^ place) % 256
      end
    end
    return string.char(unpack(bytes))
  end

  function binary.unpack(layout, text, at)
    local values = {}
    for size in sizes(layout) do
      local n = 0
      for _ = 1, size + 0 do
        n = n * 256 + string.byte(text, at)
        at = at + 1
      end
      values[#values + 1] = n
    end
    values[#values + 1] = at
    return unpack(values)
  end
end
local encode, decode = binary.pack, binary.unpack

-- ARGV[1] holds a header, the limits and then the steps, as wire.go writes them.
local input, call, byte = ARGV[1], redis.call, string.byte
local now, earliest, latest, mustWrite, settles, usesSliding, usesBucket, usesWindow, limitCount, at =
  decode('>I7I7I7BBBBBB', input, 1)
if now == 0 then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- Too late, the callers have given up. Too early, the midnights are the wrong
-- ones. If it is only that Go misjudged this clock, it will send the call again.
if now < earliest or now > latest then return {now} end

-- Returns a*b/d and the remainder, for a <= 2^32 and d < 2^45. Lua's numbers
-- are exact to 2^53, so a larger product is built up six bits of a at a time.
-- A quotient beyond 2^53 is inexact, and too large to matter.
local function mulDiv(a, b, d)
  local product = a * b
  if product < 2 ^ 52 then
    local remainder = product % d
    return (product - remainder) / d, remainder
  end
  local part, quotient, remainder = b % d, 0, 0
  for shift = 30, 0, -6 do
    local sum = remainder * 64 + math.floor(a / 2 ^ shift) % 64 * part
    remainder = sum % d
    quotient = quotient * 64 + (sum - remainder) / d
  end
  return quotient + (b - part) / d * a, remainder
end

-- The files that follow each return the methods of limiter.Counter for one
-- limit. All methods take the state's time first and the counter last.
--
--   charge(now, units, force)    the room there was, and the counter with the
--                                units added if they fit or are forced
--
-- and, only when the call asks for all of them:
--
--   roomAt(now, cost)            when a cost that does not fit now will
--   addRefused(now, cost)        the counter with a refusal charged
--   refund(now, units, receipt)  the counter with units given back

-- Fixed windows. See limiter/window.go. An anchored or calendar window says
-- when one that opens now would end.
local fixedWindow = usesWindow == 1 and function(all, count, period, windowEnd)
  local function charge(now, units, force, expires, used)
    local room = count - used
    if units == 0 or room < units and not force then return room, expires, used, 0 end
    if expires == 0 then expires = windowEnd and windowEnd(now) or now - now % period + period end
    used = used + units
    return room, expires, used < 2 ^ 31 and used or 2 ^ 31 - 1, 0
  end
  if not all then return charge end

  local function roomAt(_, _, expires) return expires end

  local function addRefused(now, cost, expires, used)
    return select(2, charge(now, cost, true, expires, used))
  end

  local function refund(_, units, receipt, expires, used)
    if expires ~= receipt.expires then return expires, used, 0 end
    if used <= units then return 0, 0, 0 end
    return expires, used - units, 0
  end

  return charge, roomAt, addRefused, refund
end

-- The sliding window. See limiter/sliding.go.
local slidingWindow = usesSliding == 1 and function(all, count, period)
  -- Returns the units of the window before now's and of now's, and the end of now's.
  local function windows(now, expires, used, aux)
    if now < expires - period then return aux, used, expires - period end
    if expires == 0 then return 0, 0, now - now % period + period end
    return used, 0, expires
  end

  local function charge(now, units, force, expires, used, aux)
    local previous, current, ends = windows(now, expires, used, aux)
    local room = count - current
    if previous > 0 then
      local weight, remainder = mulDiv(previous, ends - now, period)
      room = room - weight - (remainder > 0 and 1 or 0)
    end
    if units == 0 or room < units and not force then return room, expires, used, aux end
    current = current + units
    return room, ends + period, current < 2 ^ 31 and current or 2 ^ 31 - 1, previous
  end
  if not all then return charge end

  local function roomAt(now, cost, expires, used, aux)
    local previous, current, ends = windows(now, expires, used, aux)
    if current + cost > count then return ends + period - mulDiv(count - cost, period, current) end
    return ends - mulDiv(count - current - cost, period, previous)
  end

  local function addRefused(now, cost, expires, used, aux)
    local _, current, ends = windows(now, expires, used, aux)
    local headroom = math.max(mulDiv(count - cost, period, ends - now) - current, 0)
    return select(2, charge(now, math.min(cost, headroom), true, expires, used, aux))
  end

  local function refund(_, units, receipt, expires, used, aux)
    if receipt.expires == expires then
      used = math.max(used - units, 0)
    elseif receipt.expires == expires - period then
      aux = math.max(aux - units, 0)
    end
    if used > 0 then return expires, used, aux end
    if aux > 0 then return expires - period, aux, 0 end
    return 0, 0, 0
  end

  return charge, roomAt, addRefused, refund
end

-- The token bucket. See limiter/bucket.go. A moment is two numbers, and stands
-- for ceil - slack/count microseconds.
local tokenBucket = usesBucket == 1 and function(all, count, period, capacity)
  local function charge(now, units, force, expires, used, aux)
    if count == 0 then return 0, expires, used, aux end
    local room, slack = capacity, used < count and used or count - 1
    if expires ~= 0 then
      local missing, part = mulDiv(count, expires - now - 1, period)
      part = part + count - slack + period - 1
      room = room - missing - (part - part % period) / period
    end
    if units == 0 or room < units and not force then return room, expires, used, aux end
    if expires == 0 then
      expires = now
      aux = now % 2 ^ 32
    end
    local whole, part = mulDiv(units, period, count)
    if part > slack then
      whole = whole + 1
      slack = slack + count
    end
    local latest = now + 2 * 366 * 86400e6 -- the most that a bucket is overdrawn
    if expires + whole > latest then return room, latest, 0, aux end
    return room, expires + whole, slack - part, aux
  end
  if not all then return charge end

  -- Returns the moment moved by the time that units take to refill: on if they
  -- are above 0, and back if below.
  local function shift(units, ceil, slack)
    if units >= 0 then
      local whole, part = mulDiv(units, period, count)
      ceil = ceil + whole
      slack = slack - part
    else
      local whole, part = mulDiv(-units, period, count)
      ceil = ceil - whole - 1
      slack = slack + part - count
    end
    if slack < 0 then return ceil + 1, slack + count end
    return ceil, slack
  end

  local function fullAt(expires, used) return expires, math.min(used, count - 1) end

  local function before(ceil, slack, otherCeil, otherSlack)
    return ceil < otherCeil or ceil == otherCeil and slack > otherSlack
  end

  local function later(ceil, slack, otherCeil, otherSlack)
    if before(ceil, slack, otherCeil, otherSlack) then return otherCeil, otherSlack end
    return ceil, slack
  end

  local function roomAt(_, cost, expires, used)
    return (shift(cost - capacity, fullAt(expires, used)))
  end

  local function addRefused(now, cost, expires, used, aux)
    local latest, latestSlack = shift(capacity - cost, now + period, 0)
    local full, fullSlack = fullAt(expires, used)
    if not before(full, fullSlack, latest, latestSlack) then return expires, used, aux end
    local _, ceil, slack, refunded = charge(now, cost, true, full, fullSlack, aux)
    if before(ceil, slack, latest, latestSlack) then return ceil, slack, refunded end
    return latest, latestSlack, refunded
  end

  local function refund(now, units, receipt, expires, used, aux)
    if count == 0 then return expires, used, aux end
    local queued, queuedSlack = shift(-((aux - receipt.aux) % 2 ^ 32), receipt.expires - 1, 0)
    local refilled, refilledSlack = later(queued, queuedSlack, shift(receipt.units, receipt.at, 0))
    if refilled <= now then return expires, used, aux end
    local full, fullSlack = fullAt(expires, used)
    local least, leastSlack = shift(0, full - (refilled - now), fullSlack - refilledSlack)
    local ceil, slack = later(least, leastSlack, shift(-units, full, fullSlack))
    return ceil, slack, (aux + units) % 2 ^ 32
  end

  return charge, roomAt, addRefused, refund
end

-- Logs, of requests and of pending charges. See limiter/log.go.
--
-- A log is one string of 11-byte entries, which is searched by halving and
-- changed by splicing. Only entries that are being dropped are walked over.
-- It takes the place of aux in its counter.
local function logFunctions()
  local logs, ENTRY, SIZE = {}, '>I7I4', 11

  -- Adds units to the entry for a moment, or takes them away if below 0.
  function logs.change(moment, units, expires, used, log)
    if units > 2 ^ 31 - 1 - used then units = 2 ^ 31 - 1 - used end
    if moment > expires then
      if units <= 0 then return expires, used, log end
      return moment, used + units, log .. encode(ENTRY, moment, units)
    end

    local low, high, had = 0, #log / SIZE, 0
    while low < high do
      local middle = math.floor((low + high) / 2)
      local found, foundUnits = decode(ENTRY, log, middle * SIZE + 1)
      if found < moment then low = middle + 1 else high = middle end
      if found == moment then had = foundUnits end
    end
    local has = math.max(had + units, 0)
    log = string.sub(log, 1, low * SIZE) .. (has > 0 and encode(ENTRY, moment, has) or '')
      .. string.sub(log, (had > 0 and low + 1 or low) * SIZE + 1)
    return log == '' and 0 or (decode(ENTRY, log, #log - SIZE + 1)), used + has - had, log
  end

  -- Returns the sum and the entries of the log in text from first to last,
  -- without the oldest: those that have expired, or that have keep units behind them.
  function logs.drop(now, keep, used, text, first, last)
    while first <= last do
      local expires, units = decode(ENTRY, text, first)
      if expires > now and used - units < keep then break end
      used = used - units
      first = first + SIZE
    end
    return used, string.sub(text, first, last)
  end

  -- The sliding log, and the in-flight limit, which charges no refusals.
  function logs.limit(all, count, period, inFlight)
    local function charge(now, units, force, expires, used, log)
      local room = count - used
      if units == 0 or room < units and not force then return room, expires, used, log end
      return room, logs.change(now + period, units, expires, used, log)
    end
    if not all then return charge end

    local function roomAt(_, cost, expires, used, log)
      local excess = used + cost - count
      for at = 1, #log, SIZE do
        local moment, units = decode(ENTRY, log, at)
        excess = excess - units
        if excess <= 0 then return moment end
      end
      return expires
    end

    local function addRefused(now, cost, expires, used, log)
      if inFlight then return expires, used, log end
      local _, newExpires, sum, entries = charge(now, cost, true, expires, used, log)
      return newExpires, logs.drop(now, count, sum, entries, 1, #entries)
    end

    local function refund(_, units, receipt, expires, used, log)
      return logs.change(receipt.expires, -units, expires, used, log)
    end

    return charge, roomAt, addRefused, refund
  end

  return logs
end

-- A stored state is a head, then "more" if its form says so, then its log if it
-- has one. The head holds the form, the second until which Redis keeps the key,
-- the time of the last change, and the counter.
local HEAD, HEAD_SIZE = '>BI5I7I7I4I4', 28
local PLAIN, WITH_MORE = 1, 2

-- No state that this script writes reaches further ahead.
local horizon = now + 4 * 366 * 86400e6

-- What a plain layer never needs: lockouts, charged refusals and settling. See
-- limiter/state.go. "More" is a table of when the lockout ends and the counter
-- of the pending charges, which may be nil for a state with neither.
local function quotaFunctions(logs)
  local quotas, MORE, MORE_SIZE = {}, '>I7I7I4I4', 22

  local function filled(more) return more or {locked = 0, expires = 0, used = 0, log = ''} end

  -- Reads more from a value, without what has expired. Returns it, where the
  -- log starts and whether entries were dropped, or nothing if it is not ours.
  function quotas.load(value, at, now, live)
    if #value < at + MORE_SIZE - 1 then return end
    local locked, expires, used, size, first = decode(MORE, value, at)
    if locked > horizon or size % 11 ~= 0 or first + size > #value + 1 then return end
    local more = filled()
    if locked > now then more.locked = locked end
    if not live or expires <= now then return more, first + size, false end
    more.expires = expires
    more.used, more.log = logs.drop(now, math.huge, used, value, first, first + size - 1)
    return more, first + size, more.used ~= used
  end

  function quotas.dump(more)
    return encode(MORE, more.locked, more.expires, more.used, #more.log) .. more.log
  end

  -- Adds units to the pending charges, or takes them away if below 0.
  function quotas.pend(more, moment, units)
    more = filled(more)
    local expires, used, log = logs.change(moment, units, more.expires, more.used, more.log)
    more.expires = expires
    more.used = used
    more.log = log
    return more
  end

  -- Returns whether a refused request changes a state that had this much room,
  -- and the state.
  function quotas.refuse(l, now, cost, room, more, expires, used, aux)
    if l.chargesRefused then expires, used, aux = l.addRefused(now, cost, expires, used, aux) end
    local locks = l.lockout > 0 and room + (more and more.used or 0) < cost
    if locks then
      more = filled(more)
      more.locked = math.max(now + l.lockout, l.roomAt(now, cost, expires, used, aux))
    end
    return locks or l.chargesRefused, more, expires, used, aux
  end

  function quotas.settle(l, now, final, receipt, more, expires, used, aux)
    local charged, _ = receipt.units, nil
    if l.pends then more = quotas.pend(more, receipt.expires, -charged) end
    local back = l.renews and charged or charged - final
    if back > 0 and expires ~= 0 then
      expires, used, aux = l.refund(now, back, receipt, expires, used, aux)
      if expires <= now then
        expires = 0
        used = 0
        aux = l.keepsLog and '' or 0
      end
    end
    local extra = l.renews and charged or final - charged
    if extra > 0 then _, expires, used, aux = l.charge(now, extra, true, expires, used, aux) end
    return more, expires, used, aux
  end

  return quotas
end

local limits, logs, quotas = {}, nil, nil
for i = 1, limitCount do
  local kind, mode, count, capacity, period, lockout, after = decode('>BBI4I4I7I7', input, at)
  at = after
  local keepsLog, chargesRefused = kind == 5 or kind == 6, mode % 8 >= 4
  local all = settles == 1 or chargesRefused or lockout > 0
  if all or keepsLog then logs = logs or logFunctions() end
  if all then quotas = quotas or quotaFunctions(logs) end

  local algorithm, detail = fixedWindow, nil -- kind is a limiter.Algorithm
  if kind == 2 then
    detail = function(time) return time + period end
  elseif kind == 3 then
    algorithm = slidingWindow
  elseif kind == 4 then
    algorithm = tokenBucket
    detail = capacity
  elseif keepsLog then
    algorithm = logs.limit
    detail = kind == 6
  elseif kind >= 7 then
    local first, second, third, afterMidnights = decode('>I7I7I7', input, at)
    at = afterMidnights
    detail = function(time) return first > time and first or second > time and second or third end
  end

  local charge, roomAt, addRefused, refund = algorithm(all, count, period, detail)
  if all or keepsLog or mode > 0 then -- mode is a limiter.Mode
    limits[i] = {
      charge = charge, capacity = capacity, period = period, keepsLog = keepsLog,
      roomAt = roomAt, addRefused = addRefused, refund = refund, lockout = lockout,
      peeks = mode % 2 >= 1, advises = mode % 4 >= 1, chargesRefused = chargesRefused,
      pends = mode % 16 >= 8 and lockout > 0, renews = mode % 32 >= 16,
    }
  else
    limits[i] = {charge = charge, period = period, plain = true}
  end
end

-- Each step reads a key's value, changes the state and makes a new value. It is
-- one loop, because a function for each stage would need the state in a table.
local keys = KEYS
local found = call('MGET', unpack(keys)) -- false for a key of another type
local values, extended = {unpack(found)}, nil

-- A request is a run of checks, which are charged as they come. If one then
-- blocks it, the earlier ones are put back and the run starts again, blocked.
local LAST_CHECK, SETTLE, RESET = 1, 2, 3
local start, blocked, undo, undoCount = at, false, nil, 0

local last = #input
while at <= last do
  local step, key, limit, cost = byte(input, at, at + 3)
  at = at + 4
  if cost == 255 then cost, at = decode('>I4', input, at) end
  local l, value = limits[limit], values[key]
  local plain = l.plain
  local keepsLog = not plain and l.keepsLog

  -- Read the state, without what has expired. Whatever is not ours reads as fresh.
  local size = value and #value or 0
  local form, kept, updated, expires, used, aux, logStart, more, changed
  if size >= HEAD_SIZE then
    form, kept, updated, expires, used, aux, logStart = decode(HEAD, value, 1)
    if form == WITH_MORE then
      local time = math.max(now, updated)
      quotas = quotas or quotaFunctions(logFunctions())
      more, logStart, changed = quotas.load(value, logStart, time, expires > time)
    end
  end
  local logSize = logStart and size + 1 - logStart
  if not logSize or form ~= PLAIN and form ~= WITH_MORE or expires > horizon or updated > horizon
    or logSize > 0 and (logSize % 11 ~= 0 or not keepsLog) then
    if value then found[key], values[key] = false, false end
    kept, updated, expires, more, changed = 0, 0, 0, nil, false
  end
  local time = updated > now and updated or now
  local live = expires > time
  if not live then
    expires, used = 0, 0
    aux = keepsLog and '' or 0
  elseif keepsLog then
    local sum, log = logs.drop(time, math.huge, used, value, logStart, size)
    changed = changed or sum ~= used -- saved, so that no entry is walked over twice
    used = sum
    aux = log
  end

  local blocks = false
  if step == SETTLE then
    local chargedAt, chargeExpires, chargeAux, units, afterReceipt = decode('>I7I7I4I4', input, at)
    at = afterReceipt
    local receipt = {at = chargedAt, expires = chargeExpires, aux = chargeAux, units = units}
    more, expires, used, aux = quotas.settle(l, time, cost, receipt, more, expires, used, aux)
    updated = time
    changed = true
  elseif step == RESET then
    values[key] = false
    changed = false
  elseif more and more.locked > 0 or not plain and cost > l.capacity then
    blocks = true -- Go sends "never" as a cost above any capacity
  elseif plain or not l.peeks then
    local room
    room, expires, used, aux = l.charge(time, blocked and 0 or cost, false, expires, used, aux)
    blocks = room < cost
    local touched = not blocks and not blocked
    if touched then
      if not plain and l.pends then more = quotas.pend(more, expires, cost) end
    elseif l.roomAt then
      touched, more, expires, used, aux = quotas.refuse(l, time, cost, room, more, expires, used, aux)
    end
    if touched then
      updated = time
      changed = true
    end
  end

  if blocks and not blocked and not l.advises and undoCount > 0 then
    for i = 1, undoCount, 2 do values[undo[i]] = undo[i + 1] end
    at = start
    blocked = true
  else
    blocked = blocked or blocks and not l.advises
    if changed then
      if step < LAST_CHECK then
        undo = undo or {0, 0, 0, 0}
        undo[undoCount + 1] = key
        undo[undoCount + 2] = values[key]
        undoCount = undoCount + 2
      end
      -- Moving a key's expiry costs more than all the rest, so a busy key's is
      -- moved a little further than it must be.
      local ends = expires > time and expires or time
      if more and more.locked > ends then ends = more.locked end
      if ends >= kept * 1e6 then
        kept = math.floor((live and ends + l.period / 16 or ends) / 1e6) + 1
        extended = extended or {}
        extended[key] = true
      end
      if more and (more.locked > 0 or more.used > 0) then
        values[key] = encode(HEAD, WITH_MORE, kept, updated, expires, used, keepsLog and 0 or aux)
          .. quotas.dump(more) .. (keepsLog and aux or '')
      elseif keepsLog then
        values[key] = encode(HEAD, PLAIN, kept, updated, expires, used, 0) .. aux
      else
        values[key] = encode(HEAD, PLAIN, kept, updated, expires, used, aux)
      end
    end
    if step >= LAST_CHECK then
      start = at
      blocked = false
      undoCount = 0
    end
  end
end

-- A script that fails is not rolled back, so nothing was written until now.
-- This write leaves a key that exists alone, and an empty one reads as fresh.
if mustWrite == 1 then call('SET', keys[1], '', 'NX', 'PX', '1') end

-- SETRANGE is the cheapest write, and keeps the expiry.
for i = 1, #keys do
  local old, new = found[i], values[i]
  if not new then
    if old then call('DEL', keys[i]) end
  elseif extended and extended[i] then
    call('SET', keys[i], new, 'PXAT', string.format('%d000', (decode('>I5', new, 2))))
  elseif old and new ~= old then
    if #new == #old then call('SETRANGE', keys[i], '0', new) else call('SET', keys[i], new, 'KEEPTTL') end
  end
  found[i] = old or ''
end

found[#keys + 1] = now
return found
