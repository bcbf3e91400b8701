-- A stored state is a head, then "more" if its form says so, then its log if it
-- has one. limiter/binary.go describes them. SHORT is a head whose "more" holds
-- only the era and the detail, as most do.
local HEAD, HEAD_SIZE = '>BI5I7I7I4I4', 28
local SHORT, SHORT_SIZE = '>BI5I7I7I4I4I7I7I4I4', 50

-- No state that this script writes reaches further ahead.
local horizon = now + 4 * 366 * 86400e6

-- What a plain layer never needs: lockouts, charged refusals and settling. See
-- limiter/state.go. "More" is a table of when the lockout ends and the counter
-- of the pending charges, which may be nil for a state with neither.
local function quotaFunctions(logs)
  local quotas, MORE, MORE_SIZE = {}, '>I7I7I4I4', 22

  local function filled(more) return more or {locked = 0, expires = 0, used = 0, log = ''} end

  local CARRIERS, CARRIERS_SIZE = '>I3I4I4I3I4I4I7I4', 33

  -- Reads more from a value, without what has expired. Returns it, where the log
  -- starts and whether entries were dropped, or nothing if it is not ours. If the
  -- value has them, it also sets the detail, and returns the era and the units used.
  function quotas.load(value, at, now, live)
    if #value < at + MORE_SIZE - 1 then return end
    local locked, expires, used, size, first = decode(MORE, value, at)
    if locked > horizon or size % 11 ~= 0 or first + size > #value + 1 then return end
    local more, last, era, allUsed = filled(), first + size - 1, nil, nil
    if size >= CARRIERS_SIZE then
      local carriedEra, detailHigh, units, usedTop, detailLow, _, usedRest = decode(CARRIERS, value, first)
      if units == 0 then
        era = carriedEra % 65536
        allUsed = math.min(usedTop % 256 * 2 ^ 48 + usedRest, 4e15)
        high = detailHigh
        low = detailLow
        first = first + CARRIERS_SIZE
      end
    end
    if locked > now then more.locked = locked end
    if not live or expires <= now then return more, last + 1, false, era, allUsed end
    more.expires = expires
    more.used, more.log = logs.drop(now, math.huge, used, value, first, last)
    return more, last + 1, more.used ~= used, era, allUsed
  end

  function quotas.dump(more, era, used)
    more = filled(more)
    local log = more.log
    if era + high + low > 0 or used >= 2 ^ 31 then
      log = encode(CARRIERS, era, high, 0, math.floor(used / 2 ^ 48), low, 0, used % 2 ^ 48, 0) .. log
    end
    return encode(MORE, more.locked, more.expires, more.used, #log) .. log
  end

  function quotas.block(more, moment)
    more = filled(more)
    more.locked = math.max(more.locked, moment)
    return more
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
    local pending = more and more.used or 0
    local locks = l.locks and room + pending < cost and pending <= 1e9
    if locks then
      more = filled(more)
      more.locked = math.max(now + l.lockout, l.roomAt(now, cost, expires, used, aux))
    end
    return locks or l.chargesRefused, more, expires, used, aux
  end

  function quotas.settle(l, now, charged, final, receipt, void, expires, used, aux)
    local back = l.renews and charged or charged - final
    if back > 0 and expires ~= 0 and (l.renews or not void) then
      expires, used, aux = l.refund(now, back, receipt, expires, used, aux)
      if expires <= now then
        expires = 0
        used = 0
        aux = l.keepsLog and '' or 0
        high = 0
        low = 0
      end
    end
    local extra = l.renews and charged or final - charged
    if extra > 0 then return select(2, l.charge(now, extra, true, expires, used, aux)) end
    return expires, used, aux
  end

  return quotas
end

