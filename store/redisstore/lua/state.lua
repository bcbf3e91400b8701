-- The limit at hand, which limit.lua sets. A calendar limit has the ends of its
-- next three windows in the input, at endsAt.
local kind, count, capacity, period, lockout, endsAt, keepsLog

-- Its mode, and what follows from that.
local mode, peeks, shadows, chargesRefused, provisional, renews, sparesLockout, grants, blocks, backdated = 0

-- Its algorithm's methods, if the call needs all.
local algorithm

-- The state at hand, which read.lua sets and write.lua stores. See limiter/state.go.
local expires, used, aux, era, log -- the counter
local high, low -- the halves of the counter's Detail
local pendingExpires, pendingUsed, pendingLog -- the provisional charges
local lockedUntil, updated
local time -- now, or when the state was updated if that is later
local kept -- the second until which Redis keeps the key

-- A stored state is a head, then "more" if its form says so, then its log if it
-- has one. limiter/binary.go describes them. SHORT is a head whose "more" holds
-- only the era and the detail, as most do.
local HEAD, HEAD_SIZE = '>BI5I7I7I4I4', 28
local MORE, MORE_SIZE = '>I7I7I4I4', 22
local CARRIERS, CARRIERS_SIZE = '>I3I4I4I3I4I4I7I4', 33
local ENTRY, ENTRY_SIZE = '>I7I4', 11
local SHORT = '>BI5I7I7I4I4I7I7I4I4'

-- No state that this script writes reaches further ahead.
local horizon = now + 2 * MAX_DEBT
