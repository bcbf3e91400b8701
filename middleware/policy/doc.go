// Package policy reads a middleware's configuration from a YAML or JSON file,
// so that a limit can change without a deploy.
//
//	version: 1
//	layers:
//	  - name: address
//	    limit: 300/min
//	  - name: search
//	    limit: 30/min (token bucket, burst 5)
//	    key: header:X-API-Key
//	    routes: [GET /search]
//	...
//
// [Watch] returns a middleware that follows the file. [Load] and [Parse] read it
// once. The fields are those of [middleware.Config], in snake case, and
// docs/policy.md describes them all.
package policy
