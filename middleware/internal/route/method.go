package route

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/ratelayer/ratelayer/middleware/internal/param"
)

// Many frameworks let a request name the method that it is to be served as.
// That is a second reading of its method, beside the one that it was sent with.

var overrideHeaders = [...]string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// anyMethod is the override of a request that names several methods. No pattern
// has it as its method.
const anyMethod = "*"

// methodOverride returns the other method that r may be served as, or "".
func methodOverride(r *http.Request) string {
	const longestMethod = 32
	var named param.Value
	add := func(method string) {
		if len(method) > longestMethod || strings.Contains(method, ",") {
			named.AddDoubtful()
		} else if method = strings.TrimSpace(method); method != "" {
			named.Add(strings.ToUpper(method))
		}
	}
	for _, name := range overrideHeaders {
		for _, line := range r.Header[name] {
			add(line)
		}
	}
	inQuery := param.Query(r, "_method")
	if add(inQuery.Text()); named.InDoubt || inQuery.InDoubt {
		return anyMethod
	}
	return named.Text()
}

// knownMethods are those in IANA's registry, and those of caches and UPnP.
var knownMethods = strings.Fields(`ACL BASELINE-CONTROL BIND CHECKIN CHECKOUT CONNECT COPY DELETE GET HEAD LABEL
	LINK LOCK MERGE MKACTIVITY MKCALENDAR MKCOL MKREDIRECTREF MKWORKSPACE MOVE OPTIONS ORDERPATCH PATCH POST PRI
	PROPFIND PROPPATCH PUT QUERY REBIND REPORT SEARCH TRACE UNBIND UNCHECKOUT UNLINK UNLOCK UPDATE UPDATEREDIRECTREF
	VERSION-CONTROL PURGE BAN M-SEARCH NOTIFY SUBSCRIBE UNSUBSCRIBE`)

// ValidateMethod refuses what is no known method in any case, since a misspelt one would never match.
func ValidateMethod(method string) error {
	if !slices.Contains(knownMethods, strings.ToUpper(method)) {
		return fmt.Errorf(`%.64q is not one known method, such as "GET" or "POST"`, method)
	}
	return nil
}

// covers reports whether a pattern's method matches a request's.
func covers(pattern, method string) bool {
	return pattern == method || pattern == http.MethodGet && method == http.MethodHead
}

func listed(method string, list []string) bool {
	return slices.ContainsFunc(list, func(each string) bool { return covers(each, method) })
}

// A Method is the readings of one request's method. It looks for an override at
// most once, and only if that matters.
type Method struct {
	request  *http.Request
	override string
	looked   bool
}

// MethodOf returns the readings of r's method.
func MethodOf(r *http.Request) Method { return Method{request: r} }

func (m *Method) overridden() string {
	if !m.looked {
		m.override, m.looked = methodOverride(m.request), true
	}
	return m.override
}

// AnyIn reports whether any reading is in the list, in which GET covers HEAD.
func (m *Method) AnyIn(list []string) bool {
	return listed(m.request.Method, list) || m.overridden() == anyMethod || listed(m.overridden(), list)
}

// EveryIn reports whether every reading is in the list, in which GET covers HEAD.
func (m *Method) EveryIn(list []string) bool {
	return listed(m.request.Method, list) && (m.overridden() == "" || listed(m.overridden(), list))
}
