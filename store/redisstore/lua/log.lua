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

    local function addPast(now, units, receipt, expires, used, log)
      return logs.change(math.min(receipt.expires, now + 2 * period), units, expires, used, log)
    end

    return charge, roomAt, addRefused, refund, nil, nil, addPast
  end

  return logs
end

