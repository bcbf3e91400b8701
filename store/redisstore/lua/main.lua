-- The twin of limiter.State in Go. It makes the same changes to a state and works
-- out no results: it replies with the states as it found them, and Go replays the
-- call on those.
--
-- script.go replaces each "--include" line with the file that it names, and defines
-- the names in capitals that no file does.
--
-- Redis builds every function and table anew on each call. So the stages of a step
-- are files and not functions, the state at hand is plain variables, and what few
-- calls need is built only by those. Nothing assigns several variables from one
-- another at once, which miniredis gets wrong.

-- The call, and the variables that all the rest works on.
--include codec.lua
--include header.lua
--include state.lua

-- The arithmetic.
--include math.lua
--include window.lua
--include sliding.lua
--include bucket.lua
--include log.lua
--include quotas.lua

-- The work. A script that fails is not rolled back, so only the last part writes.
--include steps.lua
--include save.lua
--include reply.lua
