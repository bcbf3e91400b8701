package policy

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/ratelayer/ratelayer/headers"
	"github.com/ratelayer/ratelayer/limiter"
	"github.com/ratelayer/ratelayer/middleware"
	"github.com/ratelayer/ratelayer/middleware/clientip"
	"github.com/ratelayer/ratelayer/middleware/internal/tap"
)

// version is the newest format. A file without one is version 1, for good.
const version = 1

// A reader turns the file's values into a middleware.Config. It checks only what
// a Config cannot hold, and leaves the rest to the middleware.
type reader struct {
	Options
	clientIP *clientip.Resolver // for overrides by address
	// hidden takes each value that spares a caller off the limits page, as arguments of a replacer.
	hidden []string
}

func readPolicy(name string, root *yaml.Node, opts Options) (*Policy, error) {
	report := newReport(name)
	file := value{report: report}.child("", root, root.Line).mapping()
	if v := file.field("version"); v.present() && v.number() != version {
		v.failf("this release reads version %d", version)
		return nil, report.err() // its other fields may mean anything
	}
	p := (&reader{Options: opts}).policy(file)
	p.inBraces = root.Style&yaml.FlowStyle != 0
	if !report.full() {
		if _, err := middleware.New(p.config); err != nil {
			report.addConfigFaults(err)
		}
	}
	if err := report.err(); err != nil {
		return nil, err
	}
	return p, nil
}

func (r *reader) policy(file *mapping) *Policy {
	defer file.done()
	p := &Policy{config: middleware.Config{
		Store:          r.Store,
		Observe:        r.Observe,
		Meter:          r.Meter,
		Logger:         r.Logger,
		ClientIP:       r.readClientIP(file.field("client_ip").mapping()),
		Headers:        readHeaders(file.field("headers").mapping()),
		Exempt:         r.exempt(file.field("exempt").mapping()),
		Refuse:         r.refusal(file.field("refuse")),
		ExposeDecision: file.field("expose_decision").flag(),
	}}
	layers := file.required("layers")
	if layers.present() && layers.node.Kind == yaml.MappingNode {
		layers.failf(`want a list, in which each layer starts with "- name:"`)
	}
	items := layers.items()
	if len(items) > middleware.MaxLayers {
		layers.failf("%d are more than the %d allowed", len(items), middleware.MaxLayers)
		return p
	}
	for _, item := range items {
		layer, labels := r.layer(item.mapping())
		p.config.Layers, p.labels = append(p.config.Layers, layer), append(p.labels, labels)
	}
	hide := strings.NewReplacer(r.hidden...)
	for i := range p.labels {
		p.labels[i].when = hide.Replace(p.labels[i].when)
	}
	return p
}

func (r *reader) readClientIP(m *mapping) clientip.Config {
	defer m.done()
	cfg := clientip.Config{
		TrustedProxies:  m.field("trusted_proxies").texts(),
		TrustUnixSocket: m.field("trust_unix_socket").flag(),
		Header:          m.field("header").text(),
		Hops:            m.field("hops").number(),
		IPv6Prefix:      m.field("ipv6_prefix").prefix(0),
		Func:            r.ClientIP,
	}
	// The middleware has a resolver of its own, which gives the errors and warnings.
	silent := cfg
	silent.Logger = slog.New(slog.DiscardHandler)
	r.clientIP, _ = clientip.New(silent)
	return cfg
}

func readHeaders(m *mapping) headers.Config {
	defer m.done()
	return headers.Config{
		Dialect: choice(m.field("dialect"), map[string]headers.Dialect{
			"x-ratelimit": headers.XRateLimit, "draft-6": headers.Draft6, "draft-8": headers.Draft8, "none": headers.None,
		}),
		Reset: choice(m.field("reset"), map[string]headers.ResetFormat{
			"unix": headers.ResetUnix, "seconds": headers.ResetSeconds, "unix-on-refusal": headers.ResetUnixOnRefusal,
		}),
		MinRetryAfter: m.field("min_retry_after").duration(),
	}
}

func (r *reader) exempt(m *mapping) middleware.Exempt {
	defer m.done()
	return middleware.Exempt{
		Routes: m.field("routes").texts(),
		IPs:    m.field("ips").texts(),
		// Any caller could meet a built-in condition, and so escape every layer.
		When: conditionReader{reader: r, ownOnly: true}.read(m.field("when")).holds,
	}
}

func (r *reader) layer(m *mapping) (middleware.Layer, labels) {
	defer m.done()
	name, description := m.required("name").text(), m.field("description").prose()
	limit := m.required("limit").limit(limiter.Limit{})
	key, scope := r.key(m.field("key")), r.scope(m.field("scope"))
	routes, cost, limitFor := m.field("routes").filled().texts(), m.field("cost"), m.field("limit_for")
	when := conditionReader{reader: r, routes: routes}.read(m.field("when"))
	countIf, statuses := readStatuses(m.field("count_if"))
	l := middleware.Layer{
		Name:          name,
		Limit:         limit,
		Key:           key.find,
		Scope:         scope.find,
		When:          when.holds,
		Cost:          r.cost(cost),
		CountIf:       countIf,
		PerIP:         m.field("per_ip").flag(),
		RequireKey:    m.field("require_key").flag(),
		IPv4Prefix:    m.field("ipv4_prefix").prefix(1),
		IPv6Prefix:    m.field("ipv6_prefix").prefix(1),
		Routes:        routes,
		PerRoute:      m.field("per_route").flag(),
		Except:        m.field("except").texts(),
		Methods:       m.field("methods").filled().texts(),
		ExceptMethods: m.field("except_methods").texts(),
		LimitFor:      registered(limitFor, "limit", r.Limits),
		MinCount:      m.field("min_count").number(),
		MaxCount:      m.field("max_count").number(),
		Settles:       m.field("settles").flag(),
		MaxDelay:      m.field("max_delay").duration(),
		ChargeRefused: m.field("charge_refused").flag(),
		Shadow:        m.field("shadow").flag(),
		Refuse:        r.refusal(m.field("refuse")),
		OnFailure: choice(m.field("on_failure"), map[string]limiter.FailurePolicy{
			"count-locally": limiter.CountLocally, "fail-open": limiter.FailOpen, "fail-closed": limiter.FailClosed,
		}),
	}
	if key.find != nil && key.always() && !l.PerIP && l.IPv4Prefix+l.IPv6Prefix > 0 {
		m.note(errors.New("a prefix has no effect, since every request has the key; set per_ip, or leave out the key"))
	}
	if v := m.field("overrides"); v.present() {
		l.LimitFor = tap.LimitFor(r.overrides(v, &l, key, scope))
	} else if !limitFor.ok() { // its bounds are no second mistake
		l.MinCount, l.MaxCount = 0, 0
	}
	return l, labels{description: description, key: key.label, scope: scope.label, when: when.label, cost: cost.text(), statuses: statuses}
}

func (v value) limit(base limiter.Limit) limiter.Limit {
	text := v.text()
	if text == "" {
		return limiter.Limit{}
	}
	limit, err := limiter.ParseLimitLike(text, base)
	if err != nil {
		cause := strings.ReplaceAll(errors.Unwrap(err).Error(), "\n", "; ")
		if !v.private {
			cause = fmt.Sprintf("%.64q: %s", text, cause)
		}
		v.failf("%s", cause)
	}
	return limit
}
