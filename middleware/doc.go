// Package middleware limits net/http requests, under any router.
//
// [ByIP] is one limit for each client address. [New] takes several layers (per
// address, user, tenant or route) and decides them together: a request is
// charged to all of its layers or to none, and the response's headers describe
// the tightest.
//
// Wrap the whole router, after authentication if the keys come from there:
//
//	handler := authenticate(mw.Handler(router))
//
// [Middleware.With] declares a limit at its route, and [Middleware.Admit] decides
// a call that has no ResponseWriter.
//
// A key that nobody has authenticated, such as an e-mail address on a login
// form, can be changed on every request. Put a layer without a Key beside it,
// which counts by client address.
package middleware
