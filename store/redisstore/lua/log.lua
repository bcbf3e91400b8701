-- Sliding logs, in-flight limits and pending charges. See limiter/log.go.
--
-- A log is one string of fixed-size entries, which is searched by halving and
-- changed by splicing. Only entries that are being dropped are walked over.
local function logs()
  local ENTRY, SIZE = '>I7I4', 11
  local sub = string.sub

  -- Returns the position of the entry for a moment, or where it would go, and its units.
  local function find(c, expires)
    local log = c.log
    local low, high = 0, #log / SIZE
    if expires > c.expires then low = high end
    while low < high do
      local middle = floor((low + high) / 2)
      local moment, units = decode(ENTRY, log, middle * SIZE + 1)
      if moment == expires then return middle * SIZE + 1, units end
      if moment < expires then low = middle + 1 else high = middle end
    end
    return low * SIZE + 1, 0
  end

  -- Adds units to the entry for a moment, or takes them away if below 0.
  local function change(c, expires, units)
    local at, had = find(c, expires)
    local has = max(had + min(units, MAX_USED - c.used), 0)
    if has == had then return end
    local log = c.log
    local entry = has > 0 and encode(ENTRY, expires, has) or ''
    if at > #log then
      c.log = log .. entry
      c.expires = expires
    else
      log = sub(log, 1, at - 1) .. entry .. sub(log, had > 0 and at + SIZE or at)
      c.log = log
      c.expires = log == '' and 0 or decode(ENTRY, log, #log - SIZE + 1)
    end
    c.used = c.used + has - had
  end

  -- Drops the oldest entries while they have expired, or while the rest hold
  -- at least keep units. Returns whether it dropped any.
  local function drop(c, now, keep)
    local log, at = c.log, 1
    while at <= #log do
      local expires, units = decode(ENTRY, log, at)
      if expires > now and c.used - units < keep then break end
      c.used = c.used - units
      at = at + SIZE
    end
    if at > 1 then c.log = sub(log, at) end
    return at > 1
  end

  return {
    change = change,
    drop = drop,

    room = function(c, l) return l.count - c.used end,

    roomAt = function(c, l, _, cost)
      local excess = c.used + cost - l.count
      for at = 1, #c.log, SIZE do
        local expires, units = decode(ENTRY, c.log, at)
        excess = excess - units
        if excess <= 0 then return expires end
      end
      return c.expires
    end,

    add = function(c, l, now, units) change(c, now + l.period, units) end,

    addRefused = function(c, l, now, cost)
      if l.inFlight then return end
      change(c, now + l.period, cost)
      drop(c, now, l.count)
    end,

    refund = function(c, _, _, receipt, units) change(c, receipt.expires, -units) end,
  }
end

