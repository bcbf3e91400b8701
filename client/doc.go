// Package client is an [net/http.RoundTripper] that stays under a server's rate
// limit and retries what is safe to retry. It works with any server.
//
//	httpClient := &http.Client{Transport: client.New(client.Config{})}
//
// # Pacing
//
// Requests with the same host and credential wait in one line. The first goes
// alone, to learn the quota. From then on no more are in flight than the server
// says remain, and the last few are spaced out. When none remain, the line waits
// for Reset, if there is one, and sends one request to find out more. A 429
// holds the line for its Retry-After; then one request goes, the oldest, and
// each answer that is not a refusal makes room for one more at a time.
//
// # Retries
//
// A 429 is retried whatever the method. A 502, 503, 504 or network failure is
// retried if the request is idempotent. The wait is Retry-After, or else 1, 2,
// 4, 8 seconds, plus a little jitter. When the attempts are used up, the body
// cannot be sent again, or the wait is longer than the request can afford, the
// caller gets the last response or error at once, unchanged.
package client
