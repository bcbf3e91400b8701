package redisstore

import (
	"context"
	"crypto/rand"

	"github.com/redis/go-redis/v9"

	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/store/internal/remote"
)

// A grain says which keys may go in one call.
type grain uint32

const (
	anyKeys grain = iota
	oneHashSlot
	// oneKey is all that a hash slot takes while it moves to another server, and all
	// that is safe behind a proxy which routes a script by its first key.
	oneKey
)

func (g grain) group(key string) string {
	switch g {
	case oneHashSlot:
		return tagOf(key)
	case oneKey:
		return key
	default:
		return ""
	}
}

// groupOf returns the group of a part's keys, and whether they all have the same.
func (g grain) groupOf(p *remote.Part) (group string, ok bool) {
	if p.Alone {
		g = oneKey
	}
	group = g.group(p.Items[0].Name)
	for i := 1; g != anyKeys && i < len(p.Items); i++ {
		if g.group(p.Items[i].Name) != group {
			return "", false
		}
	}
	return group, p.Mark == "" || g != oneKey
}

func (r *router) currentGrain() grain { return grain(r.grain.Load()) }

func (r *router) refine(finer grain) {
	for g := r.grain.Load(); g < uint32(finer) && !r.grain.CompareAndSwap(g, uint32(finer)); {
		g = r.grain.Load()
	}
}

const (
	// surveyKeys is so many that they do not all land on one shard by chance.
	surveyKeys = 32

	writeAll = `for _, key in ipairs(KEYS) do redis.call('SET', key, '1', 'PX', '60000') end return 1`
	readOne  = `return redis.call('MGET', KEYS[1])[1] and 'found' or 'missing'`
	// The client may send a script twice, so the one that reads cannot also delete.
	deleteAll = `for _, key in ipairs(KEYS) do redis.call('DEL', key) end return 1`
)

// survey finds out whether the keys of one call are the keys that other calls see. A proxy
// such as twemproxy sends a whole script to the shard of its first key, and says nothing.
func (r *router) survey(ctx context.Context) error {
	scope := ""
	if r.currentGrain() == oneHashSlot {
		scope = rand.Text()
	}
	keys := r.scratchKeys(scope)
	err := r.client.Eval(ctx, writeAll, keys).Err()
	if redis.HasErrorPrefix(err, "CROSSSLOT") { // it knows of hash slots, so it keeps a tag's keys together
		r.refine(oneHashSlot)
		r.surveyed.Store(true)
		return nil
	}
	if err != nil {
		return err
	}

	reads, err := r.evalEach(ctx, readOne, keys)
	for _, read := range reads {
		if read.Val() == "missing" {
			r.refine(oneKey)
		}
	}
	if err == nil {
		r.surveyed.Store(true)
		go remote.Contain(func() error { //nolint:errcheck // keys that are not deleted expire
			return r.client.Eval(r.patience.Next(), deleteAll, keys).Err()
		})
	}
	return err
}

// scratchKeys returns names that no counter has. With a scope, they share a hash tag.
func (r *router) scratchKeys(scope string) []string {
	names, keys := r.names, make([]string, surveyKeys)
	for i := range keys {
		keys[i] = names.key(&limiter.Check{Layer: "ratelayer.check", Scope: scope, Key: rand.Text()})
	}
	return keys
}

// evalEach runs a script on each key alone, in one round trip.
func (r *router) evalEach(ctx context.Context, script string, keys []string) ([]*redis.Cmd, error) {
	pipe, cmds := r.client.Pipeline(), make([]*redis.Cmd, len(keys))
	for i := range keys {
		cmds[i] = pipe.Eval(ctx, script, keys[i:i+1])
	}
	_, err := pipe.Exec(ctx)
	return cmds, err
}
