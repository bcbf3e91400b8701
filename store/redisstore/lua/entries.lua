-- Logs, of requests and of pending charges. See limiter/log.go.
--
-- A log is one string of entries, which is searched by halving and changed by
-- splicing. Only entries that are being dropped are walked over.

-- Adds units to the entry for a moment, or takes them away if below 0. It takes and
-- returns the moment of the last entry, the sum of the entries, and the entries.
function changeEntry(moment, units, ends, sum, entries)
  if units > 2 ^ 31 - 1 - sum then units = 2 ^ 31 - 1 - sum end
  if moment > ends then
    if units <= 0 then return ends, sum, entries end
    return moment, sum + units, entries .. encode(ENTRY, moment, units)
  end

  local from, to, had = 0, #entries / ENTRY_SIZE, 0
  while from < to do
    local middle = math.floor((from + to) / 2)
    local found, foundUnits = decode(ENTRY, entries, middle * ENTRY_SIZE + 1)
    if found < moment then from = middle + 1 else to = middle end
    if found == moment then had = foundUnits end
  end
  local has = math.max(had + units, 0)
  entries = string.sub(entries, 1, from * ENTRY_SIZE) .. (has > 0 and encode(ENTRY, moment, has) or '')
    .. string.sub(entries, (had > 0 and from + 1 or from) * ENTRY_SIZE + 1)
  return entries == '' and 0 or (decode(ENTRY, entries, #entries - ENTRY_SIZE + 1)), sum + has - had, entries
end

-- Returns the sum and the entries of the log in text from first to last,
-- without the oldest: those that have expired, or that have keep units behind them.
function dropEntries(keep, sum, text, first, last)
  while first <= last do
    local moment, units = decode(ENTRY, text, first)
    if moment > time and sum - units < keep then break end
    sum = sum - units
    first = first + ENTRY_SIZE
  end
  return sum, string.sub(text, first, last)
end
