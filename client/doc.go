// Package client is an [net/http.RoundTripper] that stays under a server's rate
// limit and retries what is safe to retry. It reads the usual rate limit fields,
// and those of GitHub, OpenAI, Anthropic, Discord, Shopify and HubSpot.
// [Config.Interpret] teaches it others.
//
//	httpClient := &http.Client{Transport: client.New(client.Config{})}
//
// # Pacing
//
// Requests with the same host and credential form a group. The transport learns
// from the answers which quotas each of the group's routes spends. The room in a
// quota is what the server last said remains, plus what must have come back
// since, less what the requests in flight will spend. A request goes when each
// of its quotas has room for its cost, which [WithCost] can give.
//
// A refusal holds the quota that explains it, or else the whole group, for its
// Retry-After. Then one request goes, the oldest, and each answer that is not a
// refusal makes room for one more at a time. When the wait is longer than
// [Config.MaxWait], requests fail at once with a [SpentError].
//
// # Retries
//
// A refusal is a 429, or a 403 that a rate limit explains. It is retried
// whatever the method, and so is a 529. A 502, 503, 504 or network failure is
// retried if the request is idempotent. The wait is Retry-After, or else 1, 2,
// 4, 8 seconds, plus a little jitter. When the attempts are used up, the body
// cannot be sent again, or the wait is longer than the request can afford, the
// caller gets the last response or error at once, unchanged.
package client
