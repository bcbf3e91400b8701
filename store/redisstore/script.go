package redisstore

import (
	"context"
	_ "embed"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed lua/codec.lua
	codecLua string
	//go:embed lua/header.lua
	headerLua string
	//go:embed lua/math.lua
	mathLua string
	//go:embed lua/window.lua
	windowLua string
	//go:embed lua/sliding.lua
	slidingLua string
	//go:embed lua/bucket.lua
	bucketLua string
	//go:embed lua/log.lua
	logLua string
	//go:embed lua/state.lua
	stateLua string
	//go:embed lua/limits.lua
	limitsLua string
	//go:embed lua/steps.lua
	stepsLua string

	script     = codecLua + headerLua + mathLua + windowLua + slidingLua + bucketLua + logLua + stateLua + limitsLua + stepsLua
	scriptHash = redis.NewScript(script).Hash()
)

// A scriptCmd is a command that go-redis never sends twice. Left to itself it
// repeats one whose reply was lost, which would charge the requests again.
type scriptCmd struct{ *redis.Cmd }

func (scriptCmd) NoRetry() bool { return true }

// newScriptCmd sends the script's text if the server lacks it, and its hash otherwise.
func newScriptCmd(ctx context.Context, withText bool, keys []string, input []byte) scriptCmd {
	args := make([]any, 0, len(keys)+4)
	if withText {
		args = append(args, "eval", script, len(keys))
	} else {
		args = append(args, "evalsha", scriptHash, len(keys))
	}
	for _, key := range keys {
		args = append(args, key)
	}
	cmd := redis.NewCmd(ctx, append(args, input)...)
	cmd.SetFirstKeyPos(3)
	return scriptCmd{cmd}
}
