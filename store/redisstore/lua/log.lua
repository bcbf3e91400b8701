-- The sliding log and the in-flight limit. See limiter/log.go.
logs = {}

function logs.roomAt(cost)
  local excess = used + cost - count
  for at = 1, #log, ENTRY_SIZE do
    local moment, units = decode(ENTRY, log, at)
    excess = excess - units
    if excess <= 0 then return moment end
  end
  return expires
end

function logs.addRefused(cost)
  if kind == IN_FLIGHT then return end -- a refused request is not in flight
  add(cost)
  used, log = dropEntries(count, used, log, 1, #log)
end

function logs.addPast(units, receipt)
  expires, used, log = changeEntry(math.min(receipt.expires, time + 2 * period), units, expires, used, log)
end

function logs.refund(units, receipt)
  expires, used, log = changeEntry(receipt.expires, -units, expires, used, log)
end
