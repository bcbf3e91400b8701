-- A stored state starts with its form, the second until which Redis keeps its
-- key, the time of its last change, and its counter. Most end there.
local SHORT, SHORT_SIZE = '>BI5I7I7I4I4', 28
local FRESH = '\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'

-- No state that this script writes reaches further ahead.
local horizon = now + 4 * 366 * 86400e6

-- What a plain layer never needs: the long form of a state, refusals that
-- change it, and settling. See limiter/state.go. Here "more" is the rest of a
-- state: when its lockout ends, and the counter of its pending charges.
local function quotaFunctions()
  local quotas, logs = {}, logFunctions()
  local LONG, LONG_SIZE = SHORT .. 'I7I7I4I4I4', 54
  quotas.log = logs.limit

  -- Returns nothing if the value is not a long state of this limit's. Otherwise
  -- it drops expired entries, and says last whether there were any.
  function quotas.load(l, value, now)
    if #value < LONG_SIZE then return end
    local form, kept, updated, expires, used, aux, locked, pendingExpires, pendingUsed, entries, pendingEntries =
      decode(LONG, value, 1)
    local logEnd = LONG_SIZE + entries * 11
    if form ~= 2 or #value ~= logEnd + pendingEntries * 11 or entries > 0 and not l.keepsLog
      or math.max(updated, expires, locked) > horizon then
      return
    end

    if updated > now then now = updated end
    local more, dropped = nil, false
    if locked > now then more = quotas.more(more) more.locked = locked end
    if expires <= now then return kept, updated, 0, 0, 0, more, false end
    if l.keepsLog then
      local sum, log = logs.drop(now, math.huge, used, value, LONG_SIZE + 1, logEnd)
      dropped = sum ~= used
      used = sum
      aux = log
    end
    if pendingExpires > now then
      more = quotas.more(more)
      more.expires = pendingExpires
      more.used, more.log = logs.drop(now, math.huge, pendingUsed, value, logEnd + 1, #value)
      dropped = dropped or more.used ~= pendingUsed
    end
    return kept, updated, expires, used, aux, more, dropped
  end

  function quotas.more(more) return more or {locked = 0, expires = 0, used = 0, log = ''} end
  local nothingMore = quotas.more()

  function quotas.dump(l, kept, updated, expires, used, aux, more)
    local log = l.keepsLog and expires ~= 0 and aux or ''
    more = more or nothingMore
    return encode(LONG, 2, kept, updated, expires, used, l.keepsLog and 0 or aux,
      more.locked, more.expires, more.used, #log / 11, #more.log / 11) .. log .. more.log
  end

  -- Adds units to the pending charges, or takes them away if below 0.
  function quotas.pend(more, moment, units)
    more = quotas.more(more)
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
    local locks = l.lockout > 0 and room + (more or nothingMore).used < cost
    if locks then
      more = quotas.more(more)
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

