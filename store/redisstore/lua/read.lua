-- Reads a state, without what has expired. Whatever is not ours reads as fresh.
--
-- Takes   values[key], and the limit at hand.
-- Leaves  the state at hand, and live if its counter has not expired.
--         changed if log entries were dropped, so that none is walked over twice.
local value = values[key]
local size = value and #value or 0
local form, logAt
lockedUntil = 0
pendingExpires, pendingUsed, pendingLog = 0, 0, ''

if size == SHORT_SIZE and not keepsLog then
  local pendingSize
  form, kept, updated, expires, used, aux, era, high, low, pendingSize = decode(SHORT, value, 1)
  if form == WITH_MORE and era > 0 and era <= 65536 and pendingSize == 0 and high < 2 ^ 32 then
    era = era - 1
    logAt = size + 1
  end
end

if not logAt and size >= HEAD_SIZE then
  era, high, low = 0, 0, 0
  form, kept, updated, expires, used, aux, logAt = decode(HEAD, value, 1)
  if form == WITH_MORE then
    --include read_more.lua
  elseif form ~= PLAIN then
    logAt = nil
  end
end

if not logAt or expires > horizon or updated > horizon
  or logAt <= size and not (keepsLog and (size + 1 - logAt) % ENTRY_SIZE == 0) then
  if value then found[key], values[key] = false, false end
  kept, updated, expires, lockedUntil, changed = 0, 0, 0, 0, false
end

time = updated > now and updated or now
live = expires > time
if not live then
  expires, used, aux, era, high, low, log = 0, 0, 0, 0, 0, 0, ''
  pendingExpires, pendingUsed, pendingLog = 0, 0, ''
elseif keepsLog then
  local before = used
  used, log = dropEntries(math.huge, used, value, logAt, size)
  changed = changed or used ~= before
  aux = 0
end
