-- The token bucket. See limiter/bucket.go. A moment is two numbers, and stands for
-- ceil - slack/count microseconds. The bucket is full again at the moment in expires
-- and used. The count that it was written under is low.
bucket = {}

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

local function fullAt() return expires, math.min(used, count - 1) end

local function before(ceil, slack, otherCeil, otherSlack)
  return ceil < otherCeil or ceil == otherCeil and slack > otherSlack
end

local function later(ceil, slack, otherCeil, otherSlack)
  if before(ceil, slack, otherCeil, otherSlack) then return otherCeil, otherSlack end
  return ceil, slack
end

-- Adds units, but forgives what would make a request of this cost wait for over a period.
local function addCapped(units, cost)
  if count == 0 then return end
  local cap, capSlack = shift(capacity - cost, time + period, 0)
  local full, fullSlack = fullAt()
  if not before(full, fullSlack, cap, capSlack) then return end
  used = fullSlack
  add(units)
  if before(expires, used, cap, capSlack) then return end
  expires = cap
  used = capSlack
end

local function refilledAt(receipt)
  local queued, queuedSlack = shift(-((aux - receipt.aux) % 2 ^ 32), receipt.expires - 1, 0)
  return later(queued, queuedSlack, shift(receipt.units, receipt.at, 0))
end

function bucket.roomAt(cost) return (shift(cost - capacity, fullAt())) end

function bucket.addRefused(cost) addCapped(cost, cost) end

function bucket.addPast(units) addCapped(units, 1) end

function bucket.refund(units, receipt)
  if count == 0 then return end
  local refilled, refilledSlack = refilledAt(receipt)
  if refilled <= time then return end
  local full, fullSlack = fullAt()
  local least, leastSlack = shift(0, full - (refilled - time), fullSlack - refilledSlack)
  expires, used = later(least, leastSlack, shift(-units, full, fullSlack))
  aux = (aux + units) % 2 ^ 32
end

-- Sets count to the one that the bucket is written under, for settling a charge from
-- before that change. Returns what then stands for the charge's receipt.
function bucket.takeWrittenCount(receipt)
  if low > count then
    receipt.expires = receipt.at + mulDiv(count, math.max(receipt.expires - receipt.at, 0), low)
    count = low
  end
  local left = mulDiv(count, math.min(math.max(refilledAt(receipt) - time, 0), MAX_DEBT), low)
  count = low
  return {at = 0, expires = time + math.min(left, MAX_DEBT) + 1, aux = aux, units = 0}
end
