package redisstore

import (
	"context"
	"fmt"

	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// tryCommands names the first command that fails, which Redis's own message need not do.
const tryCommands = `
local key = KEYS[1]
for _, command in ipairs({{'TIME'}, {'MGET', key}, {'SET', key, '1', 'PXAT', '1'}, {'SETRANGE', key, '0', ''}, {'DEL', key}}) do
  local reply = redis.pcall(unpack(command))
  if type(reply) == 'table' and reply.err then
    return redis.error_reply('ERR a script cannot run ' .. command[1] .. ' (+' .. command[1]:lower() .. ' in an ACL): ' .. reply.err)
  end
end
return 1`

// Check reports whether this Redis, through this client, can do all that the store needs.
// The error names the cause. It is meant for start-up, and waits until ctx ends or for
// about 10 seconds. It leaves no keys behind. The store works without it.
func (s *Store) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, remote.Patience)
	defer cancel()
	tried := make(chan error, 1)
	go func() { // the client need not honour ctx
		tried <- remote.Contain(func() error {
			_, err := s.router.evalEach(ctx, tryCommands, s.router.scratchKeys(""))
			return err
		})
	}()

	var err error
	select {
	case err = <-tried:
	case <-ctx.Done():
		return fmt.Errorf("redisstore: Redis did not answer: %w", ctx.Err())
	}
	if err != nil {
		return fmt.Errorf("redisstore: %w", explain(err))
	}
	if err := s.guarded.Check(ctx); err != nil {
		return fmt.Errorf("redisstore: %w", err)
	}
	return nil
}
